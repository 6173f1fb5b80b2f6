//! Expected values from the user's own script.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io};

use serde_json::Value;
use tempfile::TempDir;
use warpcheck_diagnostics::Ending;

use crate::array::{Array, Number, npy};
use crate::case::Trial;
use crate::error::{Mistake, Span, Text};
use crate::expr::{Context, Param, Scope};
use crate::output::paths;
use crate::output::words::last_lines;
use crate::process;

pub struct ReferenceScript {
    words: Vec<String>,
    span: Span,
    /// The name of the array that the script must write.
    name: String,
    /// The buffers' names, in the order of the inputs.
    buffers: Vec<String>,
    params: Value,
}

impl ReferenceScript {
    pub fn bind(
        trial: &Trial,
        scope: &Scope<'_>,
        name: &str,
        words: &[Text],
        span: &Span,
    ) -> Result<ReferenceScript, Mistake> {
        let value = |param: &Param| match param {
            Param::Number(Number::Int(value)) => Value::from(*value as i64),
            Param::Number(Number::Float(value)) => Value::from(*value),
            Param::Text(text) => Value::from(text.clone()),
        };
        Ok(ReferenceScript {
            words: words.iter().map(|word| Ok(trial.substitute(word)?.value)).collect::<Result<_, Mistake>>()?,
            span: span.clone(),
            name: name.trim_end_matches(".npy").to_owned(),
            buffers: scope.buffers.iter().map(|buffer| buffer.name.clone()).collect(),
            params: trial.params.iter().map(|(name, param)| (name.clone(), value(param))).collect(),
        })
    }

    fn lay_out(&self, inputs: &[Option<Array>]) -> io::Result<TempDir> {
        let folder = TempDir::with_prefix("warpcheck")?;
        fs::create_dir(folder.path().join("expected"))?;
        fs::write(folder.path().join("params.json"), self.params.to_string())?;
        for (name, input) in self.buffers.iter().zip(inputs) {
            input.iter().try_for_each(|array| npy::write(&folder.path().join(format!("{name}.npy")), array))?;
        }
        Ok(folder)
    }

    /// Runs the script in the case's folder, and reads the array that it writes.
    pub fn run(&self, context: Context<'_>) -> Result<Array, Mistake> {
        let (program, here) = (&self.words[0], self.span.folder());
        let failed = |what: String| Mistake::new(&self.span, paths::relative_in(&what));
        let folder = self
            .lay_out(context.inputs)
            .map_err(|cause| failed(format!("cannot write the command's inputs: {cause}")))?;
        let mut command =
            Command::new(if program.contains('/') { here.join(program) } else { Path::new(program).to_owned() });
        command.args(&self.words[1..]).arg(folder.path()).current_dir(here);
        let limit =
            context.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        let finished =
            process::run(command, limit).map_err(|cause| failed(format!("cannot run `{program}`: {cause}")))?;
        if finished.ending == Ending::TimedOut {
            return Err(failed("this command ran past the time limit; raise `timeout`".into()).of_time_limit());
        } else if finished.ending != Ending::SUCCESS {
            return Err(failed(format!("the command {}", finished.ending))
                .help(paths::relative_in(&last_lines(&finished.stderr, 12))));
        }
        let written = format!("expected/{}.npy", self.name);
        npy::read(&folder.path().join(&written)).map_err(|cause| {
            failed(format!("the command left no readable `{written}`: {cause}"))
                .help("its last argument is the folder to write that in")
        })
    }
}
