//! The commands by which each program describes itself, for shells and for `man`.

use std::io::{self, Write};
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Describe {
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    ManPages { dir: PathBuf },
}

impl Describe {
    pub fn run(self, mut program: clap::Command) -> io::Result<()> {
        match self {
            Self::Completions { shell } => {
                // The library panics when it cannot write.
                let (mut script, name) = (Vec::new(), program.get_name().to_owned());
                clap_complete::generate(shell, &mut program, name, &mut script);
                io::stdout().write_all(&script)
            }
            Self::ManPages { dir } => std::fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(program, &dir))
                .map_err(|error| io::Error::other(format!("cannot write into {}: {error}", dir.display()))),
        }
    }
}
