//! A source's real flags, from the `compile_commands.json` that CMake and others write.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use serde::Deserialize;
use warpcheck_diagnostics::{frames, relative_path, words};

use super::includes::included_names;
use super::recipe::{RELOCATABLE, Unit};
use crate::output::paths;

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
    output: Option<PathBuf>,
}

/// The compile commands, by each source's canonical path.
pub struct Database(BTreeMap<PathBuf, Vec<Entry>>);

impl Database {
    /// Each file is read once, since every trial of a case asks for it. The error is a sentence that names the cause.
    pub fn open(path: &Path) -> Result<Arc<Database>, String> {
        static READ: Mutex<BTreeMap<PathBuf, Arc<Database>>> = Mutex::new(BTreeMap::new());
        let mut read = READ.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(database) = read.get(path) {
            return Ok(database.clone());
        }
        let file = if path.is_dir() { path.join("compile_commands.json") } else { path.to_owned() };
        let database =
            Database::parse(&fs::read_to_string(&file).map_err(|cause| format!("{}: {cause}", relative_path(&file)))?)?;
        Ok(read.entry(path.to_owned()).or_insert(database.into()).clone())
    }

    pub fn parse(text: &str) -> Result<Database, String> {
        let entries: Vec<Entry> =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| cause.to_string())?;
        let mut by_source = BTreeMap::<_, Vec<_>>::new();
        for (source, entry) in entries.into_iter().filter_map(|entry| Some((entry.source()?, entry))) {
            by_source.entry(source).or_default().push(entry);
        }
        Ok(Database(by_source))
    }

    /// A source's commands, each with a name of its own: its CMake target's, or else its number.
    ///
    /// A header has no command of its own, and takes those of the first CUDA source which includes it.
    fn commands(&self, source: &Path) -> Vec<(String, &Entry)> {
        let is_it = |name: &&str| Path::new(name).file_name() == source.file_name();
        let includes_it = |(file, _): &(&PathBuf, _)| {
            paths::has_ending(file, &["cu"])
                && included_names(&String::from_utf8_lossy(&fs::read(file).unwrap_or_default()))
                    .iter()
                    .flatten()
                    .any(is_it)
        };
        let is_header = paths::has_ending(source, &["cuh", "h", "hpp"]);
        let includer = || self.0.iter().filter(|_| is_header).find(includes_it).map(|(_, entries)| entries);
        let mut commands: Vec<(String, _)> = Vec::new();
        for (number, entry) in (1..).zip(self.0.get(source).or_else(includer).into_iter().flatten()) {
            let target = entry.target().filter(|target| commands.iter().all(|(other, _)| other != target));
            commands.push((target.unwrap_or(u32::to_string(&number)), entry));
        }
        commands
    }

    /// The flags with which `target` compiles a source, or if it does not, those of the source's first command.
    pub fn unit(&self, source: &Path, target: Option<&str>) -> Result<Unit, String> {
        let commands = self.commands(source);
        let (_, entry) =
            commands.iter().find(|(name, _)| Some(&**name) == target).or(commands.first()).ok_or_else(|| {
                let listed = words::clipped(&words::joined(self.0.keys().map(|file| relative_path(file))), 300);
                format!("it has no command for {}, only for: {listed}", relative_path(source))
            })?;
        entry.unit()
    }

    /// The names of a source's commands that differ from all those before them, after the first.
    pub fn other_targets(&self, source: &Path) -> Vec<String> {
        let mut seen = HashSet::new();
        let distinct = self.commands(source).into_iter().filter(|(_, entry)| seen.insert(entry.unit()));
        distinct.skip(1).map(|(name, _)| name).collect()
    }
}

/// The items of one of nvcc's lists. A comma that is escaped or in quotes belongs to its item.
fn items(list: &str) -> Vec<String> {
    let (mut items, mut is_quoted) = (vec![String::new()], false);
    for character in list.chars() {
        is_quoted ^= character == '"';
        let last = items.len() - 1;
        match character {
            ',' if items[last].ends_with('\\') => drop(items[last].pop()),
            ',' if !is_quoted => {
                items.push(String::new());
                continue;
            }
            _ => {}
        }
        items[last].push(character);
    }
    items
}

/// The value of an option that is written `NAME VALUE`, `NAME=VALUE` or, for one letter, `NAMEVALUE`.
fn value_of(word: &str, names: &[&str], rest: &mut impl Iterator<Item = String>) -> Option<String> {
    names.iter().find_map(|name| match word.strip_prefix(name)? {
        "" => rest.next(),
        attached => {
            attached.strip_prefix('=').or(matches!(*name, "-I" | "-D" | "-U").then_some(attached)).map(str::to_owned)
        }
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

    fn words(&self) -> Option<Vec<String>> {
        self.arguments.clone().or_else(|| shlex::split(self.command.as_ref()?))
    }

    /// CMake puts a target's objects in a folder named `TARGET.dir`.
    fn target(&self) -> Option<String> {
        let output = self
            .output
            .clone()
            .or_else(|| self.words()?.into_iter().skip_while(|word| word != "-o").nth(1).map(PathBuf::from))?;
        output.iter().find_map(|part| Some(part.to_str()?.strip_suffix(".dir")?.to_owned()))
    }

    /// Takes an option of the preprocessor, and says whether `word` was one. `split` cuts its value into items.
    fn preprocess(
        &self,
        unit: &mut Unit,
        word: &str,
        rest: &mut impl Iterator<Item = String>,
        split: fn(&str) -> Vec<String>,
    ) -> bool {
        if let Some(folders) = value_of(word, &["-I", "--include-path", "-isystem", "--system-include"], rest) {
            let folders =
                split(&folders).into_iter().filter_map(|folder| self.directory.join(folder).canonicalize().ok());
            // The toolkit in use supplies its own headers.
            unit.include.extend(folders.filter(|folder| {
                folder != Path::new("/usr/include") && !folder.ancestors().any(frames::holds_cudas_headers)
            }));
        } else if let Some(defines) = value_of(word, &["-D", "--define-macro"], rest) {
            for define in split(&defines) {
                let (name, value) = define.split_once('=').unwrap_or((&define, "1"));
                unit.define(name, value);
            }
        } else if let Some(names) = value_of(word, &["-U", "--undefine-macro"], rest) {
            for name in split(&names) {
                unit.forget(&name);
                unit.flags.push(format!("-U{name}"));
            }
        } else if let Some(headers) = value_of(word, &["-include", "--pre-include"], rest) {
            for header in split(&headers) {
                let beside = self.directory.join(&header);
                unit.preincluded.push(if beside.exists() { beside } else { header.into() });
            }
        } else {
            return false;
        }
        true
    }

    fn unit(&self) -> Result<Unit, String> {
        let words =
            self.expanded(self.words().ok_or(format!("its command for {} is malformed", self.file.display()))?, 0)?;
        // The compiler, and any launcher such as ccache, come before the first flag.
        let is_nvcc = words.iter().take_while(|word| !word.starts_with('-')).any(|word| word.contains("nvcc"));
        let whole: fn(&str) -> Vec<String> = |value| vec![value.to_owned()];
        let mut words = words.into_iter().skip_while(|word| !word.starts_with('-')).peekable();
        let (mut unit, mut forwarded) =
            (Unit { flags: vec!["-forward-unknown-to-host-compiler".into()], ..Unit::default() }, Vec::new());
        while let Some(word) = words.next() {
            if (word == "-Werror" && words.peek().is_none_or(|next| next.starts_with('-')))
                || self.preprocess(&mut unit, &word, &mut words, if is_nvcc { items } else { whole })
            {
                continue;
            } else if let Some(language) = value_of(&word, &["-x", "--x"], &mut words) {
                unit.is_cuda = language == "cu";
            } else if let Some(standard) = value_of(&word, &["-std", "--std"], &mut words) {
                unit.flags.push(format!("-std={}", standard.replace("gnu++", "c++")));
            } else if let Some(flags) = value_of(&word, &["-Xcompiler", "--compiler-options"], &mut words) {
                forwarded.extend(flags.split([',', ' ']).filter(|flag| !flag.is_empty()).map(str::to_owned));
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
        // The host compiler preprocesses device code too, and its paths are relative to the command's folder.
        let mut forwarded = forwarded.into_iter();
        while let Some(flag) = forwarded.next() {
            let is_dropped = flag.starts_with("-Werror") || DROPPED.contains(&&*flag);
            if !(is_dropped || self.preprocess(&mut unit, &flag, &mut forwarded, whole)) {
                unit.flags.push(format!("-Xcompiler={flag}"));
            }
        }
        Ok(unit)
    }
}
