use ibscope_core::model::{Event, time, word};

pub fn line(event: &Event) -> String {
    format!("{}  {:<16}  {}\n", time::show(event.time), word(event.kind), event.summary)
}
