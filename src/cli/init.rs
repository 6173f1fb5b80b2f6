//! `warpcheck init`

use std::path::Path;

use crate::error::{Exit, Result};
use crate::suite::builtin;

pub fn run(bundled: &builtin::BundledSuite, folder: &Path) -> Result<u8> {
    let files = builtin::copy_out(bundled, folder)?;
    super::print(format!(
        "copied the bundled suite's {files} files to {}; `warpcheck test` there runs it",
        folder.display()
    ));
    Ok(Exit::AsExpected.code())
}
