//! `include`: which files a pattern names.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use walkdir::WalkDir;

use super::error::Invalid;
use super::source::{self, Source};

const LIKE_A_SHELL: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: false };

/// Reads the included files of one main file, each once.
pub struct Includes<'a> {
    folder: &'a Path,
    /// The device and inode of each file, so that a link to one is known too.
    seen: HashSet<(u64, u64)>,
}

impl<'a> Includes<'a> {
    pub fn of(main: &'a Path) -> Self {
        Self { folder: source::folder_of(main), seen: identity(main).into_iter().collect() }
    }

    /// Reads the files that match `pattern`, in the order of their names. It returns `None` if nothing matches.
    pub fn read(&mut self, pattern: &str) -> Result<Option<Vec<Source>>, Invalid> {
        let Some(wildcard) = pattern.find(['*', '?', '[']) else {
            let source = self.read_once(&self.folder.join(pattern)).map_err(|error| unreadable(pattern, &error))?;
            return Ok(Some(source.into_iter().collect()));
        };
        let (base, rest) = pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let root = self.folder.join(base);
        let root = if root.as_os_str().is_empty() { Path::new(".") } else { &root };
        // An empty folder has no customers yet, but a missing one is misspelt or not mounted.
        fs::read_dir(root).map_err(|error| unreadable(pattern, &error))?;

        let (paths, mut sources) = (find(root, rest)?, Vec::new());
        for path in &paths {
            match self.read_once(path) {
                Ok(source) => sources.extend(source),
                Err(error) if was_removed(path, &error) => {}
                Err(error) => return Err(cannot_read(path, &error)),
            }
        }
        Ok((!paths.is_empty()).then_some(sources))
    }

    fn read_once(&mut self, path: &Path) -> io::Result<Option<Source>> {
        let is_new = self.seen.insert(identity(path)?);
        is_new.then(|| Ok(Source::new(&source::read_file(path)?, path))).transpose()
    }
}

/// Lists the files below `root` that match. Unlike `glob::glob`, it reports a folder that it may not enter, takes names
/// that are not UTF-8, and reads no pattern into the name of `root`.
fn find(root: &Path, pattern: &str) -> Result<Vec<PathBuf>, Invalid> {
    let glob = Pattern::new(pattern).map_err(|error| Invalid::new(format!("this is not a pattern: {}", error.msg)))?;
    let matches =
        |path: &Path| glob.matches_with(&path.strip_prefix(root).unwrap_or(path).to_string_lossy(), LIKE_A_SHELL);
    let depth = if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() };
    let walk = WalkDir::new(root).min_depth(1).max_depth(depth).follow_links(true);
    let mut paths = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| !is_ignored(entry.path())) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && matches(entry.path()) => paths.push(entry.into_path()),
            Ok(_) => {}
            Err(error) => {
                // A link back to a folder above has no I/O error, and leads to no other file.
                let (path, Some(cause)) = (error.path().unwrap_or(root), error.io_error()) else { continue };
                let may_hold_matches = error.depth() < depth && cause.kind() != ErrorKind::NotFound;
                if (may_hold_matches || matches(path)) && !is_ignored(path) && !was_removed(path, cause) {
                    return Err(cannot_read(path, cause));
                }
            }
        }
    }
    paths.sort_unstable();
    Ok(paths)
}

/// Whether it is an editor's lock or backup, a file that rsync is still writing, or the like of Kubernetes' `..data`.
fn is_ignored(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(['.', '#']) || name.ends_with('~') || name == "lost+found"
}

/// Whether the file has gone since its folder was listed. A link that leads nowhere is still there.
fn was_removed(path: &Path, error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound && !path.is_symlink()
}

fn identity(path: &Path) -> io::Result<(u64, u64)> {
    fs::metadata(path).map(|file| (file.dev(), file.ino()))
}

fn unreadable(pattern: &str, error: &io::Error) -> Invalid {
    Invalid::new(format!("cannot include {pattern:?}: {error}")).help(match error.kind() {
        ErrorKind::IsADirectory => "name the files in that folder, as in `sites/*.toml`",
        _ => "names are relative to this file; a pattern may match nothing, but its folder must exist",
    })
}

fn cannot_read(path: &Path, error: &io::Error) -> Invalid {
    let invalid = Invalid::new(format!("cannot include {}: {error}", source::shown(path)));
    if error.kind() == ErrorKind::NotFound { invalid.help("it is a link that leads nowhere") } else { invalid }
}
