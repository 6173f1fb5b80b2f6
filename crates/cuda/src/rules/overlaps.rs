//! A copy whose source and destination share bytes. The real runtime returns success, and the result is undefined.

use warpcheck_diagnostics::{Confidence, Kind};

use super::{Response, Rule, View, overlap};
use crate::host::Gone;
use crate::model::{AboutAllocation, Event, Transfer};

pub struct OverlappingCopies;

impl Rule for OverlappingCopies {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone> {
        let Event::Copied { transfer: &Transfer { to, from, extent, .. }, .. } = *event else { return Ok(()) };
        if overlap(&to.span(extent), &from.span(extent)).is_empty() {
            return Ok(());
        }
        // The rows of one side may lie in the gaps of the other.
        let (written, read) = (to.rows(extent), from.rows(extent));
        if written.first_shared_with(&read).is_some() {
            let message = format!("the source and the destination of {} overlap", view.call.name);
            let confidence = if written == read { Confidence::Likely } else { Confidence::Certain };
            let finding = view.call.finding(Kind::ApiError, message).with_confidence(confidence);
            let finding = to.allocation.into_iter().fold(finding, |finding, id| finding.about(&view.device.memory[id]));
            out.report(
                finding.note("the call succeeds, and its result is undefined").help("copy through a second buffer"),
            );
        }
        Ok(())
    }
}
