//! Runs our MAD layer where a test cannot: on a real kernel in a VM, or under ibsim's preload library.

mod kernel;
mod peer;
mod records;

fn main() {
    match &std::env::args().skip(1).collect::<Vec<_>>().iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["kernel", sysfs] => kernel::run(sysfs.as_ref()),
        ["records", lid] => records::print(lid.parse().unwrap()),
        _ => panic!("the arguments are `kernel SYSFS` or `records LID`"),
    }
}
