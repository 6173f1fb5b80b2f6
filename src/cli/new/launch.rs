//! Guesses a kernel's launch from the indices that it reads.

use warpcheck_diagnostics::words::{is_name_character, joined};

const AXES: [&str; 3] = ["x", "y", "z"];
/// A block's extents, by how many axes of `threadIdx` the kernel reads.
const BLOCKS: [&[u32]; 4] = [&[], &[256], &[16, 16], &[8, 8, 4]];

pub struct Launch {
    /// The grid and the block, as they stand between `<<<` and `>>>`.
    pub configuration: String,
    /// The extents of the buffers, outermost first.
    pub shape: Vec<String>,
    /// The most threads along each axis, for a kernel that runs as one block.
    pub only_block: Option<u32>,
}

fn dim3(extents: &[String]) -> String {
    match &extents[..extents.iter().rposition(|extent| extent != "1").unwrap_or(0) + 1] {
        [only] => only.clone(),
        several => format!("({})", joined(several)),
    }
}

/// `body` is the kernel's code, and `sizes` are its parameters that may be extents, in the order of a shape.
pub fn guess(body: &str, sizes: &[&str]) -> Launch {
    let code: String = body.split_whitespace().collect();
    let reads = |variable: &str| AXES.map(|axis| code.contains(&format!("{variable}.{axis}")));
    let (mut threads, mut blocks) = (reads("threadIdx"), reads("blockIdx"));
    // The indices may come from a helper function or from cooperative groups.
    if !threads.contains(&true) && !blocks.contains(&true) {
        (threads[0], blocks[0]) = (true, true);
    }
    let mut extents = BLOCKS[threads.iter().filter(|&&is_read| is_read).count()].iter();
    let block = threads.map(|is_read| is_read.then(|| extents.next()).flatten().copied().unwrap_or(1));
    let rank = (0..3).rfind(|&axis| threads[axis] || blocks[axis]).unwrap_or(0) + 1;

    let mut shape: Vec<_> = sizes.iter().map(ToString::to_string).collect();
    shape.splice(0..0, vec![shape[0].clone(); rank.saturating_sub(sizes.len())]);
    let by_position = |axis: usize| match axis + 1 == rank {
        true => shape[..shape.len() - axis].join(" * "),
        false => shape[shape.len() - 1 - axis].clone(),
    };
    let guards = AXES.map(|axis| guard_of(body, axis, sizes));
    let is_row_each = rank == 1 && sizes.len() > 1 && threads[0] && blocks[0] && !is_tiled(&code);
    let grid = [0, 1, 2].map(|axis| match guards[axis].filter(|_| rank > 1 || is_row_each).map(str::to_owned) {
        _ if !blocks[axis] => "1".to_owned(),
        guard if is_row_each => guard.unwrap_or(shape[..shape.len() - 1].join(" * ")),
        guard if block[axis] == 1 => guard.unwrap_or_else(|| by_position(axis)),
        guard => format!("ceil_div({}, {})", guard.unwrap_or_else(|| by_position(axis)), block[axis]),
    });
    let configuration = format!("{}, {}", dim3(&grid), dim3(&block.map(|extent| extent.to_string())));
    Launch { configuration, shape, only_block: (!blocks.contains(&true)).then_some(block[rank - 1].max(1)) }
}

/// Whether `blockIdx.x` is scaled by the block's size, and so does not number rows.
fn is_tiled(code: &str) -> bool {
    let is_constant = |first: char| first.is_ascii_digit() || first.is_ascii_uppercase();
    let factors = code.split("blockIdx.x*").skip(1);
    code.contains("blockDim.x*blockIdx.x")
        || factors.into_iter().any(|factor| factor.starts_with("blockDim") || factor.starts_with(is_constant))
}

/// The size that an index made from one axis of `blockIdx` is compared with.
fn guard_of<'a>(body: &str, axis: &str, sizes: &[&'a str]) -> Option<&'a str> {
    let (block, code) = (format!("blockIdx.{axis}"), body.split_whitespace().collect::<String>());
    let assigned =
        body.split([';', ',']).filter_map(|part| part.split_once('=').filter(|(_, value)| value.contains(&block)));
    let mut indices =
        assigned.filter_map(|(target, _)| target.trim_end().rsplit(|each| !is_name_character(each)).next());
    indices.find_map(|index| {
        let is_compared = |size: &&&str| {
            ["<", ">="].iter().any(|sign| {
                code.match_indices(&format!("{index}{sign}{size}")).any(|(at, text)| {
                    !code[..at].ends_with(is_name_character) && !code[at + text.len()..].starts_with(is_name_character)
                })
            })
        };
        sizes.iter().find(is_compared).copied()
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_launch_has_the_axes_that_the_kernel_reads() {
        let index = |name, axis| format!("int {name} = blockIdx.{axis} * blockDim.{axis} + threadIdx.{axis};");
        let (x, y, z) = (index("i", "x"), index("j", "y"), index("k", "z"));
        for (body, sizes, launch) in [
            (x.clone(), &["n"][..], "ceil_div(n, 256), 256"),
            (x.clone(), &["h", "w"], "ceil_div(h * w, 256), 256"),
            ("y[threadIdx.x] = 1;".into(), &["n"], "1, 256"),
            ("y[threadIdx.y][threadIdx.x] = 1;".into(), &["n"], "1, (16, 16)"),
            ("y[blockIdx.x] = 1;".into(), &["n"], "n, 1"),
            ("row = x + blockIdx.x * cols; row[threadIdx.x] = 0;".into(), &["rows", "cols"], "rows, 256"),
            (format!("{x}{y}"), &["n"], "(ceil_div(n, 16), ceil_div(n, 16)), (16, 16)"),
            (format!("{x}{y} if (i < m && j < n)"), &["m", "n", "p"], "(ceil_div(m, 16), ceil_div(n, 16)), (16, 16)"),
            (format!("{x} int b = blockIdx.y;"), &["batch", "n"], "(ceil_div(n, 256), batch), 256"),
            (format!("{x}{y}{z}"), &["d", "h", "w"], "(ceil_div(w, 8), ceil_div(h, 8), ceil_div(d, 4)), (8, 8, 4)"),
        ] {
            assert_eq!(super::guess(&body, sizes).configuration, launch, "{body}");
        }
    }
}
