//! Safe wrappers around libc: the only unsafe code in ibscope.
//!
//! umad devices and sysfs are opened with plain `open` and watched with `poll`, as libibumad
//! does, so that whatever can stand in for the kernel there works here too. `std::fs::File`
//! would call `open64`.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use zerocopy::{FromBytes, IntoBytes};

/// CLOCK_BOOTTIME: never stepped, and it runs on through a suspend.
pub fn uptime() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write, and every supported kernel has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub fn at_exit(callback: extern "C" fn()) {
    // SAFETY: the callback is a plain function, which lives as long as the program.
    unsafe { libc::atexit(callback) };
}

pub fn user_id() -> u32 {
    // SAFETY: geteuid has no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

/// From the system's user database, which need not be a file.
pub fn user_name(id: u32) -> Option<String> {
    let (mut entry, mut text, mut found) = (std::mem::MaybeUninit::uninit(), vec![0; 16_384], std::ptr::null_mut());
    // SAFETY: `entry`, `text` and `found` are valid for writes of their sizes.
    unsafe { libc::getpwuid_r(id, entry.as_mut_ptr(), text.as_mut_ptr(), text.len(), &raw mut found) };
    // SAFETY: unless it is null, `found` points at `entry`, whose name is a C string in `text`.
    let name = unsafe { std::ffi::CStr::from_ptr(found.as_ref()?.pw_name) };
    Some(crate::text::printable(name.to_bytes()))
}

/// The room that an ordinary user has left on the file system of `path`.
pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let mut facts = std::mem::MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: `path` is a C string, and `facts` is valid for the write.
    if unsafe { libc::statvfs(path.as_ptr(), facts.as_mut_ptr()) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the call has succeeded, and so has filled it in.
    let facts = unsafe { facts.assume_init() };
    Ok(facts.f_bavail.saturating_mul(facts.f_frsize))
}

/// `leader` must be a child of ours that has not been waited for, so that its id is still its own.
pub fn kill_process_group(leader: u32) {
    if let Ok(leader @ 2..) = libc::pid_t::try_from(leader) {
        // SAFETY: killpg touches no memory.
        unsafe { libc::killpg(leader, libc::SIGKILL) };
    }
}

#[derive(Debug)]
pub struct Descriptor(libc::c_int);

pub enum Readiness {
    Readable,
    NotYet,
    Broken,
}

impl Descriptor {
    pub fn open_to_read(path: &Path) -> io::Result<Self> {
        Self::open(path, libc::O_RDONLY)
    }

    pub fn open_device(path: &Path) -> io::Result<Self> {
        Self::open(path, libc::O_RDWR)
    }

    pub fn is_unlinked(&self) -> bool {
        std::fs::metadata(format!("/proc/self/fd/{}", self.0)).is_ok_and(|file| file.nlink() == 0)
    }

    /// Never blocking: a blocked read of a umad device outlives the device.
    fn open(path: &Path, access: libc::c_int) -> io::Result<Self> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: `path` is a C string that outlives the call.
        let fd = unsafe { libc::open(path.as_ptr(), access | libc::O_NONBLOCK | libc::O_CLOEXEC) };
        if fd < 0 { Err(io::Error::last_os_error()) } else { Ok(Self(fd)) }
    }

    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        // SAFETY: `buffer` is valid for writes of its length.
        byte_count(unsafe { libc::read(self.0, buffer.as_mut_ptr().cast(), buffer.len()) })
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: `bytes` is valid for reads of its length.
        byte_count(unsafe { libc::write(self.0, bytes.as_ptr().cast(), bytes.len()) })
    }

    /// The umad ioctl `_IOWR(0x1B, number, T)`.
    pub fn umad_ioctl<T: FromBytes + IntoBytes>(&self, number: u32, argument: &mut T) -> io::Result<()> {
        let request = libc::_IOWR::<T>(0x1B, number);
        // SAFETY: the request encodes the size of `T`, so the driver touches no more than that,
        // and any bytes that it writes are a valid `T`.
        let result = unsafe { libc::ioctl(self.0, request, std::ptr::from_mut(argument)) };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    /// The umad ioctl `_IOW(0x1B, number, u32)`.
    pub fn umad_ioctl_write(&self, number: u32, argument: u32) -> io::Result<()> {
        // SAFETY: the request encodes the size of `argument`, and says that the driver only reads it.
        let result = unsafe { libc::ioctl(self.0, libc::_IOW::<u32>(0x1B, number), &raw const argument) };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    /// An interrupted wait counts as `NotYet`: callers keep their own deadlines.
    pub fn wait_readable(&self, wait: Duration) -> Readiness {
        let mut watched = libc::pollfd { fd: self.0, events: libc::POLLIN, revents: 0 };
        let milliseconds = wait.as_micros().div_ceil(1000).min(60_000) as libc::c_int;
        // SAFETY: `watched` is one valid pollfd.
        match unsafe { libc::poll(&raw mut watched, 1, milliseconds) } {
            ..=0 => Readiness::NotYet,
            _ if watched.revents & !libc::POLLIN != 0 => Readiness::Broken,
            _ => Readiness::Readable,
        }
    }
}

fn byte_count(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: we own the descriptor, and nothing uses it after this.
        unsafe { libc::close(self.0) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_was_made_again_is_not_the_one_that_is_open() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("umad0");
        std::fs::write(&path, "").unwrap();
        let descriptor = Descriptor::open_device(&path).unwrap();
        assert!(!descriptor.is_unlinked());
        std::fs::remove_file(&path).and_then(|()| std::fs::write(&path, "")).unwrap();
        assert!(descriptor.is_unlinked());
    }
}
