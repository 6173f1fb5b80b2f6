//! The forms that involve memory, other threads or control flow.

use super::form::{Form, expand, register};
use super::operands::Operand::{self, Below, Clustered, Int};

/// Each space's suffix, a pointer into it, and how to make that pointer.
const SPACES: &[(&str, &str, &str)] = &[
    (".global", "g", ""),
    (".shared", "s", ""),
    (".local", "l", ""),
    ("", "ul", "cvta.global.u64 ul, g;"),
    ("", "ul", "cvt.u64.u32 ul, s; cvta.shared.u64 ul, ul;"),
    ("", "ul", "cvta.local.u64 ul, l;"),
];

pub fn forms() -> Vec<Form> {
    let mut forms = Vec::new();
    let mut add = |pattern: &str, result: &str, operands: &[Operand]| {
        forms.extend(expand(pattern).iter().map(|body| Form::new(body, result, operands)))
    };
    let longs = [Int(64); 2];

    for (space, at, point) in SPACES {
        let fill = format!("{point} st{space}.v2.b64 [{at}], {{al, bl}};");
        add(&format!("{fill} ld{space}.<u8|s8|u16|s16|u32|s32|b64> rl, [{at}+8];"), "b64", &longs);
        add(&format!("{fill} st{space}.<u8|u16|u32> [{at}+4], bw; ld{space}.b64 rl, [{at}];"), "b64", &longs);
        add(
            &format!("{fill} ld{space}.v4.<u8|s8|b16> {{th, uh, vh, rh}}, [{at}]; mov.b64 rl, {{rh, vh, th, uh}};"),
            "b64",
            &longs,
        );
        add(
            &format!(
                "{fill} ld{space}.v4.f32 {{tw, uw, vw, rw}}, [{at}]; st{space}.v2.b32 [{at}], {{rw, uw}}; ld{space}.f64 rl, [{at}];"
            ),
            "b64",
            &longs,
        );
    }
    for (_, _, point) in &SPACES[3..] {
        add(&format!("{point} isspacep.<global|shared|local|const> rp, ul;"), "pred", &[]);
    }
    add(
        "cvt.u64.u32 ul, s; cvta.shared.u64 ul, ul; st.b32 [ul], aw; cvta.to.shared.u64 ul, ul; ld.shared.b32 rw, [ul];",
        "b32",
        &longs,
    );
    add(
        "st.<volatile|relaxed.gpu|release.sys|relaxed.cta>.global.b32 [g], aw; ld.<volatile|acquire.gpu|relaxed.cta>.global.b32 rw, [g];",
        "b32",
        &longs,
    );
    add(
        "st.global.<wb|cg|cs|wt>.b32 [g], aw; <membar.cta|membar.gl|fence.sc.sys|fence.acq_rel.gpu>; ld.global.cg.b32 rw, [g];",
        "b32",
        &longs,
    );
    add(
        "prefetch.global.L2 [tl]; <ld.global.nc|ld.global.ca|ld.global.cs|ld.global.lu|ld.global.cv|ld.global.L1::evict_last|ld.global.L2::128B>.b64 rl, [tl+8];",
        "b64",
        &longs,
    );
    add(
        "createpolicy.fractional.L2::evict_last.b64 ul, 1.0; ld.global.L2::cache_hint.b64 rl, [tl+8], ul;",
        "b64",
        &longs,
    );
    add("mov.u64 ul, table; mad.wide.u32 ul, aw, 4, ul; ld.const.<s8|u16|s16|b32> rw, [ul];", "b32", &[Below(8)]);
    add("cvta.const.u64 ul, table; isspacep.const rp, ul;", "pred", &[]);
    add("cvta.const.u64 ul, table; mad.wide.u32 ul, aw, 4, ul; ld.b32 rw, [ul];", "b32", &[Below(8)]);

    let atomics = "<add.u32|add.s32|add.u64|min.u32|min.s32|min.u64|min.s64|max.u32|max.s32|max.u64|max.s64|inc.u32|dec.u32|and.b32|and.b64|or.b32|or.b64\
        |xor.b32|xor.b64|add.f32|add.f64|add.noftz.f16|add.noftz.f16x2|add.noftz.bf16|add.noftz.bf16x2|exch.b32|exch.b64|cas.b16|cas.b32|cas.b64>";
    for (operation, (space, at, _)) in
        expand(atomics).iter().flat_map(|operation| SPACES[..2].iter().map(move |space| (operation, space)))
    {
        let ty = operation.rsplit('.').next().unwrap();
        let [a, b, c, t, r] = ['a', 'b', 'c', 't', 'r'].map(|letter| register(letter, ty));
        let bits = 8 * ty.parse::<warpcheck_ptx::Type>().unwrap().bytes();
        // ptxas 13.0 adds the wrong upper half in shared memory when a packed operand is cut from a 64-bit register.
        let own_load = if ty.ends_with("x2") { "ld.volatile.global.b32 bw, [tl+8]; " } else { "" };
        let around = |update: String| {
            format!("{own_load}st{space}.b{bits} [{at}], {a}; {update}; ld{space}.b{bits} {r}, [{at}];")
        };
        let values = if operation.starts_with("cas") { format!("{b}, {c}") } else { b };
        add(&around(format!("atom{space}.{operation} {t}, [{at}], {values}")), ty, &[Operand::of(ty); 3]);
        if !(operation.starts_with("cas") || operation.starts_with("exch")) {
            add(&around(format!("red{space}.{operation} [{at}], {values}")), ty, &[Operand::of(ty); 2]);
        }
    }
    add(
        "st.global.b32 [g], aw; atom<|.relaxed|.acquire|.release|.acq_rel><|.cta|.sys>.add.u32 rw, [g], bw;",
        "b32",
        &longs,
    );

    let read_back = "ld.shared.v2.b64 {rl, ul}, [s]; xor.b64 rl, rl, ul;";
    add(
        &format!(
            "st.shared.v2.b64 [s], {{0, 0}}; cp.async.<ca.shared.global [s], [tl], 4|ca.shared.global [s], [tl], 8|cg.shared.global [s], [tl], 16>; <cp.async.wait_all|cp.async.commit_group; cp.async.wait_group 0>; {read_back}"
        ),
        "b64",
        &longs,
    );
    add(
        &format!("cp.async.<ca|cg>.shared.global [s], [tl], 16, <cw|cp>; cp.async.wait_all; {read_back}"),
        "b64",
        &[Int(64), Int(64), Below(17)],
    );
    add(
        "mbarrier.init.shared.b64 [s], 2; mbarrier.arrive.shared.b64 tl, [s]; @ap mbarrier.<arrive|arrive_drop>.shared.b64 ul, [s]; mbarrier.test_wait.shared.b64 rp, [s], tl;",
        "pred",
        &longs,
    );
    add(
        "mbarrier.init.shared.b64 [s], 3; mbarrier.arrive.noComplete.shared.b64 tl, [s], 2; @ap mbarrier.arrive.shared.b64 ul, [s]; mbarrier.test_wait.parity.shared.b64 rp, [s], 0;",
        "pred",
        &longs,
    );

    // Whole warps, then halves that each name only themselves.
    let halves = "mov.u32 tw, %laneid; and.b32 tw, tw, 16; shl.b32 vw, 0xffff, tw;";
    for (mode, widths) in [("up", "<0|0x1000|0x1c00>"), ("<down|bfly|idx>", "<0x1f|0x101f|0x1c1f|0x7>")] {
        let shuffles = expand(&format!(
            "shfl.sync.{mode}.b32 tw!tp, aw, bw, {widths}, -1; selp.u32 uw, 1, 0, tp; mov.b64 rl, {{tw, uw}};"
        ));
        shuffles.iter().for_each(|body| add(&body.replace('!', "|"), "b64", &[Below(1 << 32), Below(40)]));
    }
    add(&format!("{halves} shfl.sync.idx.b32 rw, aw, bw, 0x101f, vw;"), "b32", &[Below(1 << 32), Below(16)]);
    for members in ["mov.u32 vw, -1;", halves] {
        add(&format!("{members} vote.sync.<all|any|uni>.pred rp, <|!>ap, vw;"), "pred", &[Clustered]);
        add(&format!("{members} vote.sync.ballot.b32 rw, <|!>ap, vw;"), "b32", &[Clustered]);
        add(&format!("{members} match.<any|all>.sync.<b32 rw, aw|b64 rw, al>, vw;"), "b32", &[Clustered]);
        add(&format!("{members} match.all.sync.b32 tw|rp, aw, vw;"), "pred", &[Clustered]);
        add(
            &format!(
                "{members} redux.sync.<add.u32|add.s32|min.u32|min.s32|max.u32|max.s32|and.b32|or.b32|xor.b32> rw, aw, vw;"
            ),
            "b32",
            &[Clustered],
        );
        add(
            &format!("{members} st.shared.b32 [s], aw; bar.warp.sync vw; {}", read_neighbour(1)),
            "b32",
            &[Below(1 << 32)],
        );
    }
    add(
        &format!(
            "st.shared.b32 [s], aw; <bar.sync 0|barrier.sync 3|barrier.sync.aligned 1, 128|mov.u32 tw, %tid.x; shr.u32 tw, tw, 6; bar.sync tw, 64>; {}",
            read_neighbour(32)
        ),
        "b32",
        &[Below(1 << 32)],
    );
    add("<bar|barrier>.red.popc.u32 rw, 0, <|!>ap;", "b32", &[Clustered]);
    add("setp.lt.u32 tp, id, 200; bar.red.<and|or>.pred rp, 1, tp;", "pred", &[]);

    add("<activemask.b32 rw|mov.u32 rw, %laneid|mov.u32 rw, %dynamic_smem_size|mov.u32 rw, WARP_SZ>;", "b32", &[]);
    add("mov.u32 rw, %<lanemask_eq|lanemask_lt|lanemask_le|lanemask_gt|lanemask_ge>;", "b32", &[]);
    add("mov.u32 rw, %<tid|ntid|ctaid|nctaid>.<x|y|z>;", "b32", &[]);
    add(
        "mov.u32 rw, 0; again: add.u32 rw, rw, aw; nanosleep.u32 1; sub.u32 aw, aw, 1; setp.gt.s32 tp, aw, 0; @tp bra again;",
        "b32",
        &[Below(40)],
    );
    add(
        "mov.u32 rw, 0; cases: .branchtargets one, two, out; brx.idx aw, cases; one: add.u32 rw, rw, 1; two: add.u32 rw, rw, 2; out:",
        "b32",
        &[Below(3)],
    );
    let called = "{ .param .b32 n; .param .b32 sum; st.param.b32 [n], aw; CALL ld.param.b32 rw, [sum]; }";
    add(&called.replace("CALL", "call (sum), triangle, (n);"), "b32", &[Below(6)]);
    add(&called.replace("CALL", "mov.u64 ul, triangle; shape: .callprototype (.param .b32 _) _ (.param .b32 _); call (sum), ul, (n), shape;"), "b32", &[Below(6)]);
    forms
}

/// Loads the shared word of the thread whose index differs in `bit`.
fn read_neighbour(bit: u32) -> String {
    format!(
        "mov.u32 tw, %tid.x; xor.b32 tw, tw, {bit}; mov.u32 uw, tile; mad.lo.u32 tw, tw, 32, uw; ld.shared.b32 rw, [tw];"
    )
}
