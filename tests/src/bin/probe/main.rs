//! Runs our MAD layer where a test cannot: on a real kernel in a VM, under ibsim's preload library, or on odd names.

mod hostile;
mod kernel;
mod peer;
mod records;

fn main() {
    match &std::env::args().skip(1).collect::<Vec<_>>().iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["kernel", sysfs] => kernel::run(sysfs.as_ref()),
        ["records", lid] => records::print(lid.parse().unwrap()),
        ["hostile", settings] => hostile::serve(settings.as_ref()),
        _ => panic!("the arguments are `kernel SYSFS`, `hostile SETTINGS` or `records LID`"),
    }
}
