//! Headings, paragraphs and tables, as Markdown or as one HTML file. All their text is taken as plain.

use maud::{DOCTYPE, PreEscaped, html};

const STYLE: &str = "body{font:15px/1.5 system-ui,sans-serif;margin:2em auto;max-width:70em;padding:0 1em}\
    table{border-collapse:collapse;display:block;overflow-x:auto}\
    td,th{border-bottom:1px solid #bbb;padding:.3em .8em .3em 0;text-align:left;vertical-align:top}";

enum Block {
    Heading(&'static str),
    Paragraph(String),
    Table(&'static [&'static str], Vec<Vec<String>>),
}

pub struct Document {
    title: String,
    blocks: Vec<Block>,
}

/// With a backslash before all that could start markup, a link or HTML.
fn escaped(text: &str) -> String {
    let is_in_a_word =
        |at: usize| text[..at].ends_with(char::is_alphanumeric) && text[at + 1..].starts_with(char::is_alphanumeric);
    let is_markup = |at: usize, letter: char| match letter {
        '_' => !is_in_a_word(at),
        ':' => text[at..].starts_with("://"),
        '.' => text[..at].ends_with("www"),
        _ => "\\`*[]<>|~&#@$".contains(letter),
    };
    text.char_indices()
        .flat_map(|(at, letter)| is_markup(at, letter).then_some('\\').into_iter().chain([letter]))
        .collect()
}

impl Document {
    pub fn new(title: String) -> Self {
        Self { title, blocks: Vec::new() }
    }

    pub fn heading(&mut self, text: &'static str) {
        self.blocks.push(Block::Heading(text));
    }

    pub fn paragraph(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Paragraph(text.into()));
    }

    pub fn table(&mut self, headings: &'static [&'static str], rows: Vec<Vec<String>>) {
        self.blocks.push(Block::Table(headings, rows));
    }

    pub fn markdown(&self) -> String {
        let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let blocks = self.blocks.iter().map(|block| match block {
            Block::Heading(text) => format!("## {text}\n"),
            Block::Paragraph(text) => format!("{}\n", escaped(text)),
            Block::Table(headings, rows) => {
                let body: String =
                    rows.iter().map(|cells| row(cells.iter().map(|cell| escaped(cell)).collect())).collect();
                format!("| {} |\n|{}\n{body}", headings.join(" | "), "---|".repeat(headings.len()))
            }
        });
        [format!("# {}\n", escaped(&self.title))].into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
    }

    pub fn html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { (self.title) }
                    @for block in &self.blocks {
                        @match block {
                            Block::Heading(text) => h2 { (text) },
                            Block::Paragraph(text) => p { (text) },
                            Block::Table(headings, rows) => table {
                                tr { @for heading in *headings { th { (heading) } } }
                                @for cells in rows { tr { @for cell in cells { td { (cell) } } } }
                            },
                        }
                    }
                }
            }
        };
        page.into_string() + "\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hostile_name_is_plain_text_in_both_and_an_ordinary_one_is_as_it_was() {
        let mut document = Document::new("mlx5_0 leaf01/3".to_owned());
        document.table(&["Name"], vec![vec!["<script>|![a](http://b) _c_".to_owned()]]);
        assert_eq!(
            document.markdown(),
            "# mlx5_0 leaf01/3\n\n| Name |\n|---|\n| \\<script\\>\\|!\\[a\\](http\\://b) \\_c\\_ |\n"
        );
        assert!(document.html().contains("<td>&lt;script&gt;|"));
    }
}
