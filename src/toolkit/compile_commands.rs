//! A source's real flags, from the `compile_commands.json` that CMake and others write.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use serde::Deserialize;
use warpcheck_diagnostics::{frames, relative_path, words};

use super::includes::included_names;
use super::recipe::{RELOCATABLE, Unit};

/// Flags that choose the output, the architecture or which warnings are fatal are dropped, since the harness sets
/// those. These ones take a value, attached with `=` or in the next word.
const DROPPED_WITH_VALUE: &[&str] = &[
    "-o",
    "--output-file",
    "-MT",
    "-MF",
    "-MQ",
    "-arch",
    "--gpu-architecture",
    "-code",
    "--gpu-code",
    "-gencode",
    "--generate-code",
    "-cudart",
    "--cudart",
    "--Werror",
    "-Werror",
    "-t",
    "--threads",
];
const DROPPED: &[&str] =
    &["-c", "--compile", "-MD", "-MMD", "-MP", "-ptx", "-cubin", "-fatbin", "-dlto", "-flto", "-fPIE"];
const OPTIONS_FILE_DEPTH: usize = 8;

#[derive(Deserialize)]
struct Entry {
    directory: PathBuf,
    file: PathBuf,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

/// The compile commands, by each source's canonical path.
pub struct Database(BTreeMap<PathBuf, Entry>);

impl Database {
    /// Each file is read once, since every trial of a case asks for it. The error is a sentence that names the cause.
    pub fn open(path: &Path) -> Result<Arc<Database>, String> {
        static READ: Mutex<BTreeMap<PathBuf, Arc<Database>>> = Mutex::new(BTreeMap::new());
        let mut read = READ.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(database) = read.get(path) {
            return Ok(database.clone());
        }
        let file = if path.is_dir() { path.join("compile_commands.json") } else { path.to_owned() };
        let database = Database::parse(&fs::read_to_string(file).map_err(|cause| cause.to_string())?)?;
        Ok(read.entry(path.to_owned()).or_insert(database.into()).clone())
    }

    pub fn parse(text: &str) -> Result<Database, String> {
        let entries: Vec<Entry> =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| cause.to_string())?;
        // If several targets compile a source, the first one's command is used.
        Ok(Database(entries.into_iter().rev().filter_map(|entry| Some((entry.source()?, entry))).collect()))
    }

    /// A header has no command of its own, and takes that of a CUDA source which includes it.
    pub fn unit(&self, source: &Path) -> Result<Unit, String> {
        let is_it = |name: &&str| Path::new(name).file_name() == source.file_name();
        let is_header = source.extension().is_some_and(|ending| ending == "cuh" || ending == "h" || ending == "hpp");
        let includes_it = |(file, _): &(&PathBuf, &Entry)| {
            file.extension().is_some_and(|ending| ending == "cu")
                && included_names(&String::from_utf8_lossy(&fs::read(file).unwrap_or_default()))
                    .iter()
                    .flatten()
                    .any(is_it)
        };
        let includer = || self.0.iter().filter(|_| is_header).find(includes_it).map(|(_, entry)| entry);
        let entry = self.0.get(source).or_else(includer).ok_or_else(|| {
            let listed = words::clipped(&words::joined(self.0.keys().map(|file| relative_path(file))), 300);
            format!("it has no command for {}, only for: {listed}", relative_path(source))
        })?;
        entry.unit()
    }
}

/// The value of an option that is written `NAME VALUE`, `NAME=VALUE` or, for one letter, `NAMEVALUE`.
fn value_of(word: &str, names: &[&str], rest: &mut impl Iterator<Item = String>) -> Option<String> {
    names.iter().find_map(|name| match word.strip_prefix(name)? {
        "" => rest.next(),
        attached => attached.strip_prefix('=').or(matches!(*name, "-I" | "-D").then_some(attached)).map(str::to_owned),
    })
}

impl Entry {
    fn source(&self) -> Option<PathBuf> {
        self.directory.join(&self.file).canonicalize().ok()
    }

    fn expanded(&self, words: Vec<String>, depth: usize) -> Result<Vec<String>, String> {
        let (mut words, mut all) = (words.into_iter(), Vec::new());
        while let Some(word) = words.next() {
            let file = value_of(&word, &["--options-file", "-optf"], &mut words);
            let Some(file) = file.or(word.strip_prefix('@').map(str::to_owned)) else {
                all.push(word);
                continue;
            };
            let text = fs::read_to_string(self.directory.join(&file))
                .map_err(|cause| format!("its options file {file} cannot be read: {cause}"))?;
            let more = shlex::split(&text).filter(|_| depth < OPTIONS_FILE_DEPTH);
            all.extend(self.expanded(more.ok_or(format!("its options file {file} is malformed"))?, depth + 1)?);
        }
        Ok(all)
    }

    fn unit(&self) -> Result<Unit, String> {
        let words = self.arguments.clone().or_else(|| shlex::split(self.command.as_ref()?));
        let words = self.expanded(words.ok_or(format!("its command for {} is malformed", self.file.display()))?, 0)?;
        // The compiler, and any launcher such as ccache, come before the first flag.
        let mut words = words.into_iter().skip_while(|word| !word.starts_with('-')).peekable();
        let mut unit = Unit { flags: vec!["-forward-unknown-to-host-compiler".into()], ..Unit::default() };
        while let Some(word) = words.next() {
            if word == "-Werror" && words.peek().is_none_or(|next| next.starts_with('-')) {
                continue;
            } else if let Some(folder) =
                value_of(&word, &["-I", "--include-path", "-isystem", "--system-include"], &mut words)
            {
                // The toolkit in use supplies its own headers.
                let folder = self.directory.join(folder).canonicalize().ok();
                unit.include.extend(folder.filter(|folder| {
                    folder != Path::new("/usr/include") && !folder.ancestors().any(frames::holds_cudas_headers)
                }));
            } else if let Some(define) = value_of(&word, &["-D", "--define-macro"], &mut words) {
                let (name, value) = define.split_once('=').unwrap_or((&define, "1"));
                unit.defines.push((name.into(), value.into()));
            } else if let Some(header) = value_of(&word, &["-include", "--pre-include"], &mut words) {
                let beside = self.directory.join(&header);
                unit.preincluded.push(if beside.exists() { beside } else { header.into() });
            } else if let Some(language) = value_of(&word, &["-x", "--x"], &mut words) {
                unit.is_cuda = language == "cu";
            } else if let Some(standard) = value_of(&word, &["-std", "--std"], &mut words) {
                unit.flags.push(format!("-std={}", standard.replace("gnu++", "c++")));
            } else if let Some(flags) = value_of(&word, &["-Xcompiler", "--compiler-options"], &mut words) {
                let kept = flags.split([',', ' ']).filter(|flag| !(flag.is_empty() || flag.starts_with("-Werror")));
                unit.flags.extend(kept.filter(|flag| !DROPPED.contains(flag)).map(|flag| format!("-Xcompiler={flag}")));
            } else if let Some(choice) = value_of(&word, &["-rdc", "--relocatable-device-code"], &mut words) {
                unit.flags.extend((choice == "true").then(|| RELOCATABLE.into()));
            } else if matches!(&*word, "-dc" | "--device-c") {
                unit.flags.push(RELOCATABLE.into());
            } else if value_of(&word, DROPPED_WITH_VALUE, &mut words).is_none()
                && !DROPPED.contains(&word.split('=').next().unwrap_or_default())
                && self.directory.join(&word).canonicalize().ok() != self.source()
            {
                unit.flags.push(word);
            }
        }
        Ok(unit)
    }
}
