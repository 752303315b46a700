//! A large output that has no name until it is whole, so that not even a kill leaves part of it behind.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use warpclock_base::files::temporary_beside;

pub(super) struct Output {
    file: Arc<File>,
    target: PathBuf,
}

impl Output {
    /// `target` must have been through [`warpclock_base::files::resolve`].
    pub fn create(target: &Path) -> io::Result<Self> {
        // This finds out early whether the target can be written, and with which permissions.
        let model = temporary_beside(target)?;
        let file = tempfile::tempfile_in(model.path().parent().unwrap_or(target))?;
        file.set_permissions(model.as_file().metadata()?.permissions())?;
        Ok(Self { file: Arc::new(file), target: target.into() })
    }

    /// A file in `TMPDIR` that cannot be published.
    pub fn temporary() -> io::Result<Self> {
        Ok(Self { file: Arc::new(tempfile::tempfile()?), target: PathBuf::new() })
    }

    /// A handle for reading what has been written.
    pub fn reader(&self) -> &Arc<File> {
        &self.file
    }

    /// Puts the file in the target's place. Where it cannot be given a name, it is copied to one.
    pub fn publish(mut self) -> io::Result<()> {
        self.file.sync_all()?;
        let folder = self.target.parent().unwrap_or(&self.target);
        if let Ok(named) =
            tempfile::Builder::new().prefix(".warpclock-").make_in(folder, |name| link(&self.file, name))
        {
            return Ok(named.persist(&self.target)?);
        }
        let mut copy = temporary_beside(&self.target)?;
        self.file.rewind()?;
        io::copy(&mut &*self.file, copy.as_file_mut())?;
        copy.as_file().sync_all()?;
        Ok(copy.persist(&self.target).map(drop)?)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[cfg(target_os = "linux")]
fn link(file: &File, name: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};
    let own = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file));
    Ok(linkat(CWD, own, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
fn link(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
