//! What an existing codebase needs to take up the gate: a baseline, short reports and plain words.

use std::fs;

use crate::project::{Project, SAXPY_CASE, SAXPY_SOURCE};

const TWO_BUGS: &str = "__global__ void k(const float *x, float *y)
{
    __shared__ float tile[64];
    tile[threadIdx.x] = x[threadIdx.x];
    float next = tile[63 - threadIdx.x];
    float beyond = x[threadIdx.x + 1];
    y[threadIdx.x] = next + beyond;
}";

fn two_bugs() -> Project {
    let case = "source = 'k.cu'\nrun = 'k<<<1, 64>>>(x, y)'\nbuffers.x = 'f32[64] = 1'\nbuffers.y = 'f32[64]'\nexpect = 'none'";
    Project::with_case(case, "k.cu", TWO_BUGS)
}

#[test]
fn a_baseline_forgives_its_findings_wherever_their_lines_have_moved() {
    let project = two_bugs();
    assert_eq!(project.run("test --json base.json").exit, 1);
    let with_source = |source: String| {
        project.write("cases/k.cu", source);
        project.test("--baseline base.json")
    };
    let moved = with_source(format!("// A licence\n\n{}", TWO_BUGS.replace("    ", "\t")));
    assert!(moved.exit == 0 && moved.stdout.contains("2 findings are in the baseline"));

    let fixed = with_source(TWO_BUGS.replace("x[threadIdx.x + 1]", "0"));
    assert!(fixed.exit == 0 && fixed.stdout.contains("gone since the baseline (case): error[out-of-bounds]"));
    assert_eq!(fixed.trial()["gone"][0]["kind"], "out-of-bounds");

    let line = "    float beyond = x[threadIdx.x + 1];\n";
    let another = with_source(TWO_BUGS.replace(line, &format!("{line}    beyond += x[threadIdx.x + 2];\n")));
    assert_eq!((another.exit, &another.trial()["findings"][0]["locations"][0]["line"]), (1, &7.into()));
    assert!(another.trial()["replay"].as_str().unwrap().contains("--baseline base.json"));
}

#[test]
fn a_known_fault_does_not_hide_a_new_wrong_result() {
    let case = SAXPY_CASE.replace("[1, 255, 256, 1000]", "255");
    let source = SAXPY_SOURCE.replace(
        "    if (i < n) y[i] += a * x[i];",
        "    float next = ((volatile float *)x)[i];\n    if (i < n) y[i] += a * next;",
    );
    let project = Project::with_case(&case, "saxpy.cu", &source);
    assert_eq!(project.run("test --json base.json").exit, 1);
    assert_eq!(project.test("--baseline base.json").exit, 0);
    project.write("cases/saxpy.cu", source.replace("+= a", "-= a"));
    assert_eq!(project.test("--baseline base.json").trial()["reason"], "found mismatch");
}

#[test]
fn one_cause_is_shown_once() {
    let unguarded = "__global__ void k(const float *a, const float *b, const float *c, float *y)
    {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        float sum = a[i];
        sum += b[i];
        sum += c[i];
        y[i] = sum;
    }";
    let case = "source = 'k.cu'\nrun = 'k<<<ceil_div(n, 256), 256>>>(a, b, c, y)'\nparams.n = [1, 255, 257, 1000]\nexpect.y = '3'
        buffers = { a = 'f32[n] = 1', b = 'f32[n] = 1', c = 'f32[n] = 1', y = 'f32[n]' }";
    let in_step = "__global__ void k(int *y)
    {
        __shared__ int keys[32], values[32];
        int i = threadIdx.x;
        keys[i] = y[i], values[i] = i;
        #define STEP(d) if (i < (i ^ d) && keys[i] > keys[i ^ d]) { \\
            int key = keys[i], value = values[i]; keys[i] = keys[i ^ d], values[i] = values[i ^ d]; keys[i ^ d] = key, values[i ^ d] = value; }
        STEP(1)
        STEP(3)
        STEP(1)
        STEP(7)
        STEP(2)
        STEP(1)
        y[i] = keys[i] + values[i];
    }";
    let sort = "source = 'k.cu'\nrun = 'k<<<1, 32>>>(y)'\nbuffers.y = 'i32[32] = random(0, 99)'\nexpect = 'none'";
    for (case, source) in [(case, unguarded), (sort, in_step)] {
        let project = Project::with_case(case, "k.cu", source);
        let shown =
            |arguments| project.test(arguments).stdout.lines().filter(|line| line.starts_with("error[")).count();
        assert_eq!(shown(""), 1);
        assert!(shown("--verbose") > 10);
    }
    let separate = two_bugs().test("");
    assert_eq!(separate.stdout.lines().filter(|line| line.starts_with("error[")).count(), 2);
}

#[test]
fn a_finding_names_the_field_of_a_struct() {
    let case = "source = 'k.cu'\nrun = 'k<<<1, 4>>>(s, y)'\nbuffers.y = 'f32[4]'\nexpect.y = 's.a'
        buffers.s = { type = 'struct[4]', fields = { a = 'f32 = index', b = { type = 'f32[2]', scratch = true } } }";
    let source = "struct S { float a, b[2]; };\n__global__ void k(const S *s, float *y) { y[threadIdx.x] = s[threadIdx.x].b[1]; }";
    let run = Project::with_case(case, "k.cu", source).test("");
    assert!(run.kinds()[0] == "uninitialized-read" && run.stdout.contains("`s[0].b[1]`"));
    for (wrong, message) in [
        ("'s'", "`s` is a buffer of structs"),
        ("'s.c'", "unknown field `c`"),
        ("'s[0].a'", "comes before the indices"),
    ] {
        let run = Project::with_case(&case.replace("'s.a'", wrong), "k.cu", source).test("");
        assert!(run.exit == 2 && run.stderr.contains(message), "{wrong}");
    }
}

#[test]
fn the_last_lines_say_what_was_left_out_and_what_to_do_next() {
    let project = Project::new();
    let source =
        "__global__ void k() {}\nint helper();\nint main(int count, char **) { k<<<1, 1>>>(); return count - 1; }";
    project.write("p.cu", source);
    let clean = project.diagnose("p.cu").stdout;
    assert!(clean.contains("The output was not compared with anything. Pass `--expect FILE` to check it."));
    assert!(!clean.contains("weak-check"));
    assert!(project.diagnose("p.cu -- one").stdout.contains("help: read what it printed"));
    project.write("p.cu", source.replace("count - 1", "helper()"));
    assert!(project.diagnose("p.cu").stdout.contains("help: name every source of the program"));
}

#[test]
fn init_can_write_only_the_settings_and_a_pipeline() {
    let project = Project::new();
    assert_eq!(project.run("init --ci github app").exit, 0);
    let files = walkdir::WalkDir::new(project.path("app")).sort_by_file_name().into_iter().flatten();
    let names: Vec<_> =
        files.filter(|entry| entry.path().is_file()).map(|entry| entry.file_name().to_owned()).collect();
    assert_eq!(names, ["kernels.yml", "warpcheck.toml"]);
    project.write("app/cases/saxpy.toml", SAXPY_CASE);
    project.write("app/cases/saxpy.cu", SAXPY_SOURCE);
    assert_eq!(project.test("app/cases --engine cpu").exit, 0);

    project.write(".gitlab-ci.yml", "ours");
    assert_eq!(project.run("init --ci gitlab").exit, 2);
    assert_eq!(fs::read_to_string(project.path(".gitlab-ci.yml")).unwrap(), "ours");
}

#[test]
fn a_draft_is_launched_with_the_axes_that_its_kernel_reads() {
    let project = Project::new();
    project.write(
        "k.cu",
        "__global__ void k(int n, const float *a, float *b)
        {
            int r = blockIdx.y * blockDim.y + threadIdx.y, c = blockIdx.x * blockDim.x + threadIdx.x;
            if (r < n && c < n) b[c * n + r] = a[r * n + c];
        }",
    );
    assert_eq!(project.run("new k.cu").exit, 0);
    let draft = fs::read_to_string(project.path("cases/k.toml")).unwrap();
    project.write("cases/k.toml", draft.replace("expect.b = \"TODO\"", "expect.'b[r, c]' = 'a[c, r]'"));
    assert_eq!(project.test("--deny warnings").exit, 0);
}
