//! Which column has what, of which end. The two ports come first, and each other column goes to the end that it fits.

use csv::StringRecord;
use ibscope_common::text::printable;

use super::choices::{ColumnChoices, ROLES};
use super::titles::{Content, Side, Title};

/// More columns of one content are not looked at, which bounds the work on a row that is no header.
const MAX_ALIKE: usize = 16;

/// The column of each end.
pub type Pair = [Option<usize>; 2];

#[derive(Clone, Default)]
pub struct Columns {
    pub name: Pair,
    pub guid: Pair,
    pub adapter: Pair,
    pub port: Pair,
    pub rack: Pair,
    /// Stands in for a rack that is not given.
    pub location: Pair,
    pub unit: Pair,
    pub cable: Pair,
    pub rates: Vec<usize>,
    pub counts_adapters: [bool; 2],
    /// These mark the rows that are no InfiniBand cable in use.
    pub states: Vec<usize>,
    pub internal: Option<usize>,
    pub protocol: Option<usize>,
}

struct Header(Vec<Title>);

impl Header {
    fn with(&self, content: Content) -> Vec<usize> {
        (0..self.0.len()).filter(|&at| self.0[at].content == content).take(MAX_ALIKE).collect()
    }

    /// "Device" and "Interface" may stand above adapters, which only the cells show.
    fn find_adapters(&mut self, rows: &[StringRecord]) {
        let is_adapter = |cell: &str| {
            ["mlx4_", "mlx5_", "hca-"].iter().any(|prefix| {
                cell.to_lowercase().strip_prefix(prefix).is_some_and(|number| number.parse::<u8>().is_ok())
            })
        };
        for content in [Content::Name, Content::Port] {
            let columns = self.with(content);
            for &at in columns.iter().filter(|_| columns.len() > 2) {
                if rows.iter().filter_map(|row| row.get(at)).any(is_adapter) {
                    self.0[at] = Title { content: Content::Adapter, kind: Some("host"), ..self.0[at] };
                }
            }
        }
    }

    /// The two columns that tell the ends apart: the ports, or else one port and a host's adapter or name.
    fn anchors(&self) -> Option<[usize; 2]> {
        let mut ports = self.with(Content::Port);
        if ports.len() > 2 {
            ports.retain(|&at| self.0[at].is_plain);
        }
        let of_host = || self.with(Content::Name).into_iter().find(|&at| self.0[at].kind == Some("host"));
        let mut anchors = match ports[..] {
            [one, other] => [one, other],
            [only] => [only, self.with(Content::Adapter).first().copied().or_else(of_host)?],
            _ => return None,
        };
        anchors.sort_by_key(|&at| (self.0[at].side == Some(Side::To), self.0[at].side.is_none(), at));
        if anchors.iter().any(|&at| self.0[at].side.is_none())
            && anchors.iter().all(|&at| self.0[at].side != Some(Side::To))
        {
            anchors.sort_unstable();
        }
        Some(anchors)
    }

    /// How well a column fits the end that these columns are already known to be of. `None` if it says that it is of the other.
    fn fit(&self, at: usize, known: &[usize]) -> Option<i64> {
        let own = self.0[at];
        let agreement = |same: Option<bool>, weight: i64| same.map_or(0, |same| if same { weight } else { -weight });
        let same_side = known.iter().find_map(|&other| Some(self.0[other].side? == own.side?));
        let same_kind = known.iter().find_map(|&other| Some(self.0[other].kind? == own.kind?));
        let distance = known.iter().map(|&other| other.abs_diff(at)).min()?.min(20) as i64;
        // A name stands before its port more often than after it.
        let position = i64::from(at <= known[0]) - 2 * distance;
        let clarity = 100 * i64::from(own.is_plain) + 3 * i64::from(own.says_name);
        (same_side != Some(false))
            .then(|| 1_000 + agreement(same_side, 400) + agreement(same_kind, 200) + clarity + position)
    }

    /// The best column of one content for each end.
    fn assign(&self, content: Content, known: &[Vec<usize>; 2]) -> Pair {
        let options: Vec<Option<usize>> = self.with(content).into_iter().map(Some).chain([None]).collect();
        let pairs = options.iter().flat_map(|&one| options.iter().map(move |&other| [one, other]));
        let score = |pair: Pair| {
            let fit = |end: usize| pair[end].map_or(Some(0), |at| self.fit(at, &known[end]));
            let keeps_order =
                pair[0].zip(pair[1]).is_some_and(|(one, other)| (one < other) == (known[0][0] < known[1][0]));
            Some((fit(0)? + fit(1)? + 50 * i64::from(keeps_order), std::cmp::Reverse(pair)))
        };
        pairs.filter(|[one, other]| one != other).filter_map(score).max().map_or([None; 2], |(_, best)| best.0)
    }
}

impl Columns {
    /// What the titles say, which may not be enough.
    pub fn guess(titles: &StringRecord, rows: &[StringRecord]) -> Self {
        let mut header = Header(titles.iter().map(Title::read).collect());
        header.find_adapters(rows);
        let plain = |content| header.with(content).into_iter().filter(|&at| header.0[at].is_plain).collect::<Vec<_>>();
        let rates =
            Some(plain(Content::Rate)).filter(|rates| !rates.is_empty()).unwrap_or_else(|| header.with(Content::Rate));
        let common = Self {
            rates,
            states: plain(Content::State),
            internal: plain(Content::Internal).pop(),
            protocol: plain(Content::Protocol).pop(),
            ..Self::default()
        };
        let Some(anchors) = header.anchors() else { return common };
        let mut name = header.assign(Content::Name, &anchors.map(|anchor| vec![anchor]));
        let known = [0, 1].map(|end| [anchors[end]].into_iter().chain(name[end]).collect());
        let [guid, mut adapter, rack, location, unit, cable] =
            [Content::Guid, Content::Adapter, Content::Rack, Content::Location, Content::Unit, Content::Cable]
                .map(|content| header.assign(content, &known));
        for end in (0..2).filter(|&end| guid[end].is_none()) {
            name[end] = name[end].or_else(|| adapter[end].take());
        }
        let port = anchors.map(|at| (header.0[at].content == Content::Port).then_some(at));
        Self {
            name,
            guid,
            adapter,
            port,
            rack,
            location,
            unit,
            cable,
            counts_adapters: anchors.map(|at| header.0[at].counts_adapters),
            ..common
        }
    }

    /// In the order of `ROLES`, and then those that have no role of their own.
    fn pairs(&mut self) -> [&mut Pair; 8] {
        [
            &mut self.name,
            &mut self.guid,
            &mut self.adapter,
            &mut self.port,
            &mut self.rack,
            &mut self.unit,
            &mut self.cable,
            &mut self.location,
        ]
    }

    /// Fails with the column that the header lacks.
    pub fn overrule<'a>(mut self, choices: &'a ColumnChoices, titles: &StringRecord) -> Result<Self, &'a str> {
        let mut chosen = Vec::new();
        for (role, typed) in &choices.0 {
            let numbered = typed
                .parse::<usize>()
                .ok()
                .filter(|number| (1..=titles.len()).contains(number))
                .map(|number| number - 1);
            let column =
                numbered.or_else(|| titles.iter().position(|title| title.to_lowercase() == typed.to_lowercase()));
            if column.is_none() && !typed.eq_ignore_ascii_case("none") {
                return Err(typed);
            }
            chosen.extend(ROLES.iter().position(|known| known == role).map(|role| (role, column)));
        }
        // The user may call the other end `from`.
        let is_reversed = chosen.iter().filter(|&&(role, _)| role < 8).find_map(|&(role, column)| {
            let end = self.pairs()[role / 2].iter().position(|&guessed| column.is_some() && guessed == column)?;
            Some(end != role % 2)
        });
        if is_reversed == Some(true) {
            self.pairs().into_iter().for_each(|pair| pair.reverse());
            self.counts_adapters.reverse();
        }
        for &(_, column) in &chosen {
            self.pairs()
                .into_iter()
                .flatten()
                .filter(|guessed| **guessed == column)
                .for_each(|guessed| *guessed = None);
            self.rates.retain(|&rate| Some(rate) != column);
        }
        if chosen.iter().any(|&(role, _)| ROLES[role] == "rate") {
            self.rates.clear();
        }
        for (role, column) in chosen {
            match ROLES[role] {
                "rate" => self.rates.extend(column),
                "cable" => self.cable = [column, None],
                _ => self.pairs()[role / 2][role % 2] = column,
            }
        }
        Ok(self)
    }

    /// How many ports it has, if it can tell both ends.
    pub fn completeness(&self) -> Option<usize> {
        let ports = self.port.iter().flatten().count();
        (ports > 0 && (0..2).all(|end| self.name[end].or(self.guid[end]).is_some())).then_some(ports)
    }

    /// As `ColumnChoices` are written. A title that stands twice is given by its number.
    pub fn describe(&self, titles: &StringRecord) -> String {
        let column = |at: usize| {
            let title = titles.get(at).unwrap_or_default();
            let is_clear = !title.is_empty()
                && !title.contains(',')
                && title.parse::<usize>().is_err()
                && titles.iter().filter(|other| other.eq_ignore_ascii_case(title)).count() == 1;
            if is_clear { printable(title) } else { (at + 1).to_string() }
        };
        let mut own = Self { rack: [0, 1].map(|end| self.rack[end].or(self.location[end])), ..self.clone() };
        let pairs = own.pairs().map(|pair| *pair);
        let of_ends =
            (0..2).flat_map(|end| (0..6).filter_map(move |pair| Some((ROLES[2 * pair + end], pairs[pair][end]?))));
        let others =
            self.cable.iter().flatten().map(|&at| ("cable", at)).chain(self.rates.iter().map(|&at| ("rate", at)));
        of_ends.chain(others).map(|(role, at)| format!("{role}={}", column(at))).collect::<Vec<_>>().join(", ")
    }
}
