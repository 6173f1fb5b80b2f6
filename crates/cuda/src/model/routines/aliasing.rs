//! A routine's results that overlap its inputs or each other. Its kernels would race, although the call succeeds.

use std::collections::BTreeMap;
use std::ops::Range;

use warpcheck_diagnostics::{Finding, Kind};
use warpcheck_sim::Ranges;

use super::operands::Array;
use crate::command::Call;

/// The addresses that one routine has used.
#[derive(Default)]
pub struct Uses {
    /// By name and address. A result that is updated is no input.
    inputs: BTreeMap<(&'static str, u64), Ranges>,
    results: Vec<(&'static str, Range<u64>)>,
    /// A result whose strides give two of its elements one address.
    folded: Option<&'static str>,
}

impl Uses {
    pub fn read(&mut self, array: &Array, addresses: Ranges) {
        self.inputs.insert((array.name, array.address), addresses);
    }

    pub fn write(&mut self, array: &Array, addresses: &Ranges, bytes: u64) {
        self.forget(array);
        self.results.extend(addresses.runs().iter().map(|run| (array.name, run.clone())));
        self.folded = self.folded.or((addresses.count() < bytes).then_some(array.name));
    }

    /// For an input that the manual lets a result replace.
    pub fn forget(&mut self, array: &Array) {
        self.inputs.remove(&(array.name, array.address));
    }

    /// The same, if the two have their elements in the same places.
    pub fn allow_in_place(&mut self, input: &Array, result: &Array) {
        if (input.address, &input.axes) == (result.address, &result.axes) {
            self.forget(input);
        }
    }

    pub fn finding(mut self, call: &Call) -> Option<Finding> {
        self.results.sort_by_key(|(_, run)| run.start);
        let twice = self.results.windows(2).find(|pair| pair[0].1.end > pair[1].1.start);
        let (reason, help) = match self.folded.map(|name| [name; 2]).or(twice.map(|pair| [pair[0].0, pair[1].0])) {
            Some([first, second]) if first == second => (
                format!("parts of its `{first}` overlap each other"),
                "each element of a result needs a place of its own, in every member of a batch; check the strides",
            ),
            Some([first, second]) => (format!("its `{first}` overlaps its `{second}`"), "give each its own memory"),
            None => {
                let mut runs =
                    self.inputs.iter().flat_map(|(&(name, _), all)| all.runs().iter().map(move |run| (name, run)));
                let (input, result) = runs.find_map(|(input, run)| {
                    let (result, next) =
                        self.results.get(self.results.partition_point(|(_, each)| each.end <= run.start))?;
                    (next.start < run.end).then_some((input, result))
                })?;
                (format!("its result `{result}` overlaps its input `{input}`"), "put the result in a buffer of its own")
            }
        };
        let finding = call.finding(Kind::ApiError, format!("{} is misused: {reason}", call.name));
        Some(finding.note("the call succeeds, and its result is undefined, although small sizes often work").help(help))
    }
}
