//! The forms of `mma`, `wmma` and `wgmma`, and of the instructions that move their matrices.

use super::super::form::expand;
use super::form::{A, B, C, FILL_SHARED, METADATA, MatrixForm, RESULT_WORDS, THREADS};

const MMA: &[&str] = &[
    "m8n8k4.<row|col>.<row|col>.<f32.f16.f16.f32|f32.f16.f16.f16|f16.f16.f16.f16>",
    "m16n8k<8|16>.row.col.<f32.f16.f16.f32|f16.f16.f16.f16|f32.bf16.bf16.f32>",
    "m16n8k<4|8>.row.col.f32.tf32.tf32.f32",
    "m16n8k<16|32>.row.col.f32.<e4m3|e5m2>.<e4m3|e5m2>.f32",
    "m16n8k<16|32>.row.col.f16.<e4m3|e5m2>.<e4m3|e5m2>.f16",
    "<m8n8k4|m16n8k4|m16n8k8|m16n8k16>.row.col<|.rz|.rm|.rp>.f64.f64.f64.f64",
    "<m8n8k16|m16n8k16|m16n8k32>.row.col<|.satfinite>.s32.<s8|u8>.<s8|u8>.s32",
    "<m8n8k32|m16n8k32|m16n8k64>.row.col<|.satfinite>.s32.<s4|u4>.<s4|u4>.s32",
    "<m8n8k128|m16n8k128|m16n8k256>.row.col.s32.b1.b1.s32.<and|xor>.popc",
];

const SPARSE_MMA: &[&str] = &[
    "m16n8k<16|32>.row.col.<f32.f16.f16.f32|f16.f16.f16.f16|f32.bf16.bf16.f32>",
    "m16n8k<8|16>.row.col.f32.tf32.tf32.f32",
    "m16n8k64.row.col.f32.<e4m3|e5m2>.<e4m3|e5m2>.f32",
    "m16n8k<32|64>.row.col<|.satfinite>.s32.<s8.u8|u8.s8>.s32",
    "m16n8k<64|128>.row.col<|.satfinite>.s32.<s4.u4|u4.s4>.s32",
];

/// The shapes, the types of A and B, and those of C and D.
const WMMA: &[(&str, &str, &str)] = &[
    ("<m16n16k16|m8n32k16|m32n8k16>", "f16", "<f16|f32>"),
    ("<m16n16k16|m8n32k16|m32n8k16>", "bf16", "f32"),
    ("<m16n16k16|m8n32k16|m32n8k16>", "<s8|u8>", "s32"),
    ("m16n16k8", "tf32", "f32"),
    ("m8n8k4", "f64", "f64"),
    ("m8n8k32", "<s4|u4>", "s32"),
    ("m8n8k128", "b1", "s32"),
];

const WGMMA: &[&str] = &[
    "k16.<f32.f16.f16|f16.f16.f16|f32.bf16.bf16>",
    "k8.f32.tf32.tf32",
    "k32.<f32|f16>.<e4m3|e5m2>.<e4m3|e5m2>",
    "k32<|.satfinite>.s32.<s8|u8>.<s8|u8>",
    "k256.s32.b1.b1.and.popc",
];

const SPARSE_WGMMA: &[&str] = &[
    "k32.<f32.f16.f16|f16.f16.f16|f32.bf16.bf16>",
    "k16.f32.tf32.tf32",
    "k64.<f32|f16>.<e4m3.e4m3|e5m2.e4m3>",
    "k64<|.satfinite>.s32.s8.u8",
];

fn bits(ty: &str) -> Option<usize> {
    match ty {
        "e4m3" | "e5m2" => Some(8),
        _ => ty.strip_prefix(['b', 'f', 's', 't', 'u'])?.trim_start_matches('f').parse().ok(),
    }
}

/// M, N and K, and the types in their order.
fn parse(spelling: &str) -> ([usize; 3], Vec<&str>) {
    let shape = spelling.split('.').next().unwrap().split(['m', 'n', 'k']).filter_map(|size| size.parse().ok());
    (shape.collect::<Vec<_>>().try_into().unwrap(), spelling.split('.').filter(|ty| bits(ty).is_some()).collect())
}

/// The registers of one operand.
struct Fragment {
    names: Vec<String>,
    is_wide: bool,
}

impl Fragment {
    /// `letters` name the registers of 32 and of 64 bits.
    fn new(letters: [char; 2], elements: usize, ty: &str) -> Fragment {
        let is_wide = ty == "f64";
        let count = elements * bits(ty).unwrap() / if is_wide { 64 } else { 32 };
        Fragment { names: (0..count).map(|n| format!("{}{n}", letters[usize::from(is_wide)])).collect(), is_wide }
    }

    fn list(&self) -> String {
        format!("{{{}}}", self.names.join(", "))
    }

    fn load(&self, start: usize) -> String {
        let load = |(n, name): (usize, &String)| match self.is_wide {
            true => format!("mad.wide.u32 at, tid, 8, in; ld.global.b64 {name}, [at+{}];\n", start + 8 * THREADS * n),
            false => format!("ld.global.b32 {name}, [own+{}];\n", start + 4 * THREADS * n),
        };
        self.names.iter().enumerate().map(load).collect()
    }

    /// More registers than there are results are hashed into them.
    fn give(&self) -> String {
        let give = |(n, name): (usize, &String)| match self.is_wide {
            true => format!("mov.b64 {{r{}, r{}}}, {name};\n", 2 * n, 2 * n + 1),
            false => format!("mad.lo.u32 r{0}, r{0}, 1000003, {name};\n", n % RESULT_WORDS),
        };
        self.names.iter().enumerate().map(give).collect()
    }
}

fn form(name: String, body: String, types: [&str; 3]) -> MatrixForm {
    MatrixForm { name, body, types: types.map(str::to_owned) }
}

fn mma(opcode: &str, spelling: &str, selector: Option<usize>) -> MatrixForm {
    let ([m, n, k], types) = parse(spelling);
    // Eight threads share each of four products of this shape.
    let threads = if (k, types[1]) == (4, "f16") { 8 } else { 32 };
    let a = Fragment::new(['a', 'x'], m * k / threads / if selector.is_some() { 2 } else { 1 }, types[1]);
    let b = Fragment::new(['b', 'y'], n * k / threads, types[2]);
    let [c, d] = [('c', 3), ('d', 0)].map(|(letter, ty)| Fragment::new([letter, 'z'], m * n / threads, types[ty]));
    let (name, sparse) = (format!("{opcode}.sync.aligned.{spelling}"), selector.map(|each| format!(", e, {each}")));
    let (lists, sparse) = ([&d, &a, &b, &c].map(Fragment::list).join(", "), sparse.unwrap_or_default());
    let loads = [a.load(A), b.load(B), c.load(C)].concat();
    let body = format!("{loads} ld.global.b32 e, [own+{METADATA}]; {name} {lists}{sparse};\n{}", d.give());
    form(name + &sparse, body, [types[1], types[2], types[3]])
}

fn wmma(shape: &str, ty: &str, sum: &str, forms: &mut Vec<MatrixForm>) {
    let [m, n, k] = parse(shape).0;
    let elements = |whole: usize| if ty == "f16" { 16 } else { whole / 32 };
    let (a, b) = (Fragment::new(['a', 'x'], elements(m * k), ty), Fragment::new(['b', 'y'], elements(n * k), ty));
    let c = Fragment::new(['c', 'z'], m * n / 32, sum);
    let layouts = |only: &str| expand(if bits(ty) < Some(8) { only } else { "<row|col>" });
    // Each warp has 4 KiB of each operand, with rows of 128 bytes.
    let load = |matrix: &str, layout: &str, ty: &str, fragment: &Fragment, start: usize| {
        let (name, stride) =
            (format!("wmma.load.{matrix}.sync.aligned.{layout}.{shape}.{ty}"), 1024 / bits(ty).unwrap());
        (format!("mad.wide.u32 at, warp, 4096, in; {name} {}, [at+{start}], {stride};\n", fragment.list()), name)
    };
    for (matrix, only, ty, fragment) in [("a", "row", ty, &a), ("b", "col", ty, &b), ("c", "<row|col>", sum, &c)] {
        for layout in layouts(only) {
            let (body, name) = load(matrix, &layout, ty, fragment, A);
            forms.push(form(name.clone(), body + &fragment.give(), ["index"; 3]));
            let body = format!("{FILL_SHARED} {name}.shared {}, [s];\n{}", fragment.list(), fragment.give());
            forms.push(form(format!("{name}.shared, with no stride"), body, ["index"; 3]));
        }
    }
    for layout in ["row", "col"] {
        let name = format!("wmma.store.d.sync.aligned.{layout}.{shape}.shared.{sum}");
        let store = format!("mad.lo.u32 t, warp, 1024, s; {name} [t], {};", c.list());
        forms.push(form(name, format!("{FILL_SHARED}{}{store}\n{READ_SHARED}", c.load(C)), ["index"; 3]));
    }
    let endings = expand(&match ty {
        "f16" => format!("<f16|f32>.{sum}"),
        "f64" => "<|rz.|rm.|rp.>f64.f64.f64.f64".to_owned(),
        "b1" => "s32.b1.b1.s32.<and|xor>.popc".to_owned(),
        "bf16" | "tf32" => format!("f32.{ty}.{ty}.f32"),
        _ => format!("s32.{ty}.{ty}.s32<|.satfinite>"),
    });
    for (ending, left) in endings.iter().flat_map(|ending| layouts("row").into_iter().map(move |left| (ending, left))) {
        let right = if left == "row" { "col" } else { "row" };
        let d = Fragment::new(['d', 'z'], m * n / 32, if ty == "f16" { &ending[..3] } else { sum });
        let name = format!("wmma.mma.sync.aligned.{left}.{right}.{shape}.{ending}");
        let loads = [load("a", &left, ty, &a, A).0, load("b", right, ty, &b, B).0, c.load(C)].concat();
        let body = format!("{loads}{name} {};\n{}", [&d, &a, &b, &c].map(Fragment::list).join(", "), d.give());
        forms.push(form(name, body, [ty, ty, sum]));
    }
}

const READ_SHARED: &str = "bar.sync 0; mad.lo.u32 t, tid, 32, s;
    ld.shared.v4.b32 {r0, r1, r2, r3}, [t]; ld.shared.v4.b32 {r4, r5, r6, r7}, [t+16];";

fn moves(forms: &mut Vec<MatrixForm>) {
    // Each lane names a row of its own, in a scrambled order.
    let row =
        "mul.lo.u32 t, tid, 37; and.b32 t, t, 127; mad.lo.u32 t, t, 32, s; cvt.u64.u32 at, t; cvta.shared.u64 at, at;";
    for count in [1, 2, 4] {
        let a = Fragment::new(['a', 'x'], count, "b32");
        for spelling in expand(&format!("sync.aligned.m8n8.x{count}<|.trans><|.shared|.shared::cta>.b16")) {
            let at = if spelling.contains("shared") { "[t]" } else { "[at]" };
            let load = format!("{FILL_SHARED}{row} ldmatrix.{spelling} {}, {at};\n{}", a.list(), a.give());
            forms.push(form(format!("ldmatrix.{spelling}"), load, ["index"; 3]));
            let store =
                format!("{FILL_SHARED}{}{row} stmatrix.{spelling} {at}, {};\n{READ_SHARED}", a.load(B), a.list());
            forms.push(form(format!("stmatrix.{spelling}"), store, ["index"; 3]));
        }
    }
    let name = "movmatrix.sync.aligned.m8n8.trans.b16";
    forms.push(form(name.into(), format!("ld.global.b32 a0, [own]; {name} r0, a0;"), ["index"; 3]));
}

/// How the matrices of a `wgmma` lie in shared memory.
#[derive(Clone, Copy, Debug, Default)]
struct Tiles {
    a_in_registers: bool,
    /// As a descriptor numbers it.
    swizzle: u64,
    transposes: [u8; 2],
    /// Bytes from an aligned start, and the descriptor's base offset.
    start: usize,
    base: u64,
    /// It ignores the accumulator, and negates A where it can.
    is_scaled: bool,
    selector: Option<usize>,
}

fn wgmma(spelling: &str, tiles: Tiles) -> MatrixForm {
    let ([_, n, _], types) = parse(spelling);
    let (a, c) = (Fragment::new(['a', 'x'], 4, "b32"), Fragment::new(['c', 'z'], n / 2, types[0]));
    let describe = |register: &str, start: usize| {
        let fields = (2048 >> 4) << 16 | (1024 >> 4) << 32 | tiles.base << 49 | tiles.swizzle << 62;
        format!(
            "add.u32 t, s, {}; shr.u32 t, t, 4; cvt.u64.u32 {register}, t; or.b64 {register}, {register}, {fields:#x};\n",
            start + tiles.start
        )
    };
    let left = if tiles.a_in_registers { a.list() } else { "left".to_owned() };
    let mut operands = format!("{}, {left}, right", c.list());
    operands.extend(tiles.selector.map(|selector| format!(", e, {selector}")));
    operands += ", p";
    operands.extend((types[0] != "s32").then_some(if tiles.is_scaled { ", -1, 1" } else { ", 1, 1" }));
    let transposes = tiles.transposes.iter().skip(tiles.a_in_registers.into()).filter(|_| bits(types[1]) == Some(16));
    operands.extend(transposes.map(|transposes| format!(", {transposes}")));
    let name = format!("wgmma.mma_async{}.sync.aligned.{spelling}", if tiles.selector.is_some() { ".sp" } else { "" });
    let body = format!(
        "{FILL_SHARED}{}{}{}{} ld.global.b32 e, [own+{METADATA}]; setp.eq.u32 p, {}, 0; wgmma.fence.sync.aligned;
        {name} {operands}; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;\n{}",
        a.load(A),
        c.load(C),
        describe("left", A),
        describe("right", B),
        u8::from(tiles.is_scaled),
        c.give()
    );
    form(format!("{name} {tiles:?}"), body, [types[1], types[2], types[0]])
}

fn warpgroups(forms: &mut Vec<MatrixForm>) {
    let plain = Tiles::default();
    for spelling in WGMMA.iter().flat_map(|each| expand(&format!("m64n16{each}"))) {
        let others =
            [Tiles { a_in_registers: true, swizzle: 1, ..plain }, Tiles { is_scaled: true, swizzle: 2, ..plain }];
        forms.extend([plain].into_iter().chain(others).map(|tiles| wgmma(&spelling, tiles)));
    }
    for spelling in SPARSE_WGMMA.iter().flat_map(|each| expand(&format!("m64n16{each}"))) {
        for swizzle in 0..4 {
            let selector = Some(if spelling.contains("k64") { 0 } else { swizzle as usize / 2 });
            forms.push(wgmma(&spelling, Tiles { a_in_registers: swizzle % 3 == 1, swizzle, selector, ..plain }));
        }
    }
    for (swizzle, transposes) in (0..4).flat_map(|swizzle| [[0, 0], [0, 1], [1, 0]].map(|each| (swizzle, each))) {
        let tiles = Tiles { swizzle, transposes, ..plain };
        forms.extend(expand("m64n<8|24|136|256>k16.f32.f16.f16").iter().map(|spelling| wgmma(spelling, tiles)));
        forms.push(wgmma("m64n72k32.f32.bf16.bf16", Tiles { selector: Some(0), ..tiles }));
        for (start, base) in
            [(32, 0), (384, 0), (384, 3), (0, 5)].into_iter().filter(|&(_, base)| swizzle > 0 || base == 0)
        {
            forms.push(wgmma("m64n16k16.f32.f16.f16", Tiles { start, base, ..tiles }));
        }
    }
}

pub fn forms() -> Vec<MatrixForm> {
    let mut forms: Vec<_> = MMA.iter().flat_map(|each| expand(each)).map(|each| mma("mma", &each, None)).collect();
    for spelling in SPARSE_MMA.iter().flat_map(|each| expand(each)) {
        let ([.., k], types) = parse(&spelling);
        // A row of A has this many halves of a byte of metadata, and a group of four threads has room for 32.
        let chunks = k / match bits(types[1]) {
            Some(32) => 2,
            Some(4) => 8,
            _ => 4,
        };
        forms.extend((0..16 / chunks).map(|selector| mma("mma.sp", &spelling, Some(selector))));
        forms.push(mma("mma.sp::ordered_metadata", &spelling, Some(0)));
    }
    for (shapes, types, sums) in WMMA {
        for choice in expand(&format!("{shapes} {types} {sums}")) {
            let [shape, ty, sum] = choice.split(' ').collect::<Vec<_>>().try_into().unwrap();
            wmma(shape, ty, sum, &mut forms);
        }
    }
    moves(&mut forms);
    warpgroups(&mut forms);
    // Several types of A share a form for their accumulator.
    let mut seen = std::collections::HashSet::new();
    forms.retain(|form| seen.insert(form.name.clone()));
    forms
}
