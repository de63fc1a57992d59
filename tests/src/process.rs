use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};

use serde_json::Value;

use crate::wait_for;

/// `target/debug` or `target/dist`, whichever this program was built in.
pub fn profile_folder() -> PathBuf {
    let folder = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    if folder.ends_with("deps") { folder.parent().unwrap().to_owned() } else { folder }
}

/// A command that sees none of the user's settings.
pub(crate) fn isolated(program: &Path) -> Command {
    assert!(program.exists(), "{} is missing: run the tests with tests/run", program.display());
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("TZ", "UTC");
    // As on a minimal host, there are no CAs.
    command.env("SSL_CERT_FILE", "/dev/null");
    command
}

/// Which version of the two programs to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Build {
    #[default]
    Current,
    /// 0.1.0, as `tests/released` builds it.
    Released,
}

impl Build {
    pub const BOTH: [Self; 2] = [Self::Released, Self::Current];

    pub fn ibscope(self) -> Command {
        let mut command = isolated(&self.folder().join("ibscope"));
        command.env("IBSCOPE_CONFIG", "/dev/null").env("IBSCOPE_NODE_NAME_MAP", "/dev/null");
        command.env("IBSCOPE_ERROR_THRESHOLDS", "/dev/null");
        command
    }

    pub fn agent(self) -> Command {
        let mut command = isolated(&self.folder().join("ibscope-agent"));
        command.env("IBSCOPE_AGENT_CONFIG", "/dev/null");
        command
    }

    fn folder(self) -> PathBuf {
        match self {
            Self::Current => profile_folder(),
            Self::Released => target().join("released/0.1.0/quick"),
        }
    }
}

pub fn ibscope() -> Command {
    Build::Current.ibscope()
}

pub fn agent() -> Command {
    Build::Current.agent()
}

pub fn probe() -> Command {
    isolated(&profile_folder().join("probe"))
}

pub fn target() -> PathBuf {
    profile_folder().parent().unwrap().to_owned()
}

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn rig_root() -> PathBuf {
    target().join("rigs/root")
}

pub fn rig_libraries() -> PathBuf {
    rig_root().join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH))
}

/// A program from the unpacked packages, as in `usr/sbin/opensm`.
pub fn rig(program: &str) -> Command {
    let mut command = isolated(&rig_root().join(program));
    command.env("LD_LIBRARY_PATH", rig_libraries());
    command
}

/// The same, for a program that looks for its files under `/usr/share` and nowhere else. It gets
/// the rigs' in a mount namespace of its own.
pub fn rig_with_its_files(program: &str) -> Command {
    let (mut command, program) = (isolated(Path::new("/usr/bin/unshare")), rig(program).get_program().to_owned());
    command.args(["--map-root-user", "--mount", "sh", "-c", "mount --bind \"$0\" /usr/share && exec \"$@\""]);
    command.arg(rig_root().join("usr/share")).arg(program);
    command
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Finished {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.out
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

pub fn run(command: &mut Command) -> Finished {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    Finished { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

/// A running program, which is killed when this is dropped.
pub struct Process {
    child: Child,
    name: String,
    log: tempfile::NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let file = || File::options().append(true).open(log.path()).unwrap();
        let child = command.stdin(Stdio::piped()).stdout(file()).stderr(file()).spawn().unwrap();
        Self { child, name: command.get_program().to_string_lossy().into_owned(), log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn input(&self) -> &ChildStdin {
        self.child.stdin.as_ref().unwrap()
    }

    /// And waits for the program to end, as it must then.
    pub fn close_input(&mut self) {
        self.child.stdin.take();
        let _ = self.child.wait();
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        wait_for(&format!("{} to print {text:?}", self.name), || Some(self.log()).filter(|log| log.contains(text)))
    }

    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", "kill -s $0 $1", name, &self.id().to_string()])).success();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the program to exit", || self.child.try_wait().unwrap())
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub fn stop(mut self) {
        self.signal("TERM");
        assert_eq!(self.wait().code(), Some(0));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let ended = self.child.try_wait();
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<&str> = log.lines().rev().take(25).collect();
            eprintln!("--- {} ({ended:?})\n{}", self.name, last.into_iter().rev().collect::<Vec<_>>().join("\n"));
        }
    }
}
