use crate::event::Event;
use crate::time;
use crate::units::word;

pub fn line(event: &Event) -> String {
    format!("{}  {:<16}  {}\n", time::show(event.time), word(event.kind), event.summary)
}
