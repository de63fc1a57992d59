use std::io;
use std::path::Path;

use crate::Descriptor;
use crate::text::printable;

/// One short attribute, in one `read`: each further call could query the device again.
pub fn read(path: &Path) -> io::Result<String> {
    let mut buffer = [0; 128];
    let length = Descriptor::open_to_read(path)?.read(&mut buffer)?;
    Ok(printable(buffer[..length].trim_ascii()))
}
