//! A program that is only some memory, so that the model and the rules can be driven by a list of commands.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::time::Duration;

use warpcheck_diagnostics::{Ending, Finding, Kind, Location};
use warpcheck_sim::{Budget, DeviceProfile, LaunchConfig, PtxSource};

use crate::command::{Call, Command, FunctionHandle, Launch, ModuleHandle, Out, Pointer, StreamHandle};
use crate::host::{Gone, Host, HostAccess, HostEvent, HostReader, Located};
use crate::model::{Options, Outcome};
use crate::session::Session;
use crate::site::Source;

/// Places in the fake's own memory.
pub const OUT: Out = Out(0x100_0000);
pub const PAGEABLE: Pointer = Pointer(0x200_0000);
const ARGUMENTS: Pointer = Pointer(0x300_0000);
const BUMP: FunctionHandle = FunctionHandle(0x40_0000);
pub const MACHINE_BYTES: u64 = 1 << 30;

/// Each thread adds 1 to its own `int`.
const BUMP_PTX: &str = "
.version 8.0
.target sm_80
.address_size 64
.visible .entry bump(.param .u64 row)
{
    .reg .b32 %r<3>;
    .reg .b64 %rd<4>;
    ld.param.u64 %rd1, [row];
    mov.u32 %r1, %tid.x;
    mul.wide.u32 %rd2, %r1, 4;
    add.s64 %rd3, %rd1, %rd2;
    ld.global.u32 %r2, [%rd3];
    add.s32 %r2, %r2, 1;
    st.global.u32 [%rd3], %r2;
    ret;
}";

/// Every address is valid, and holds 0 until it is written.
#[derive(Default)]
struct FakeHost {
    bytes: HashMap<u64, u8>,
    watched: BTreeSet<u64>,
}

impl HostReader for FakeHost {
    fn read(&mut self, addresses: Range<u64>) -> Result<Vec<u8>, Gone> {
        Ok(addresses.map(|address| self.bytes.get(&address).copied().unwrap_or(0)).collect())
    }

    fn locate(&mut self, address: u64) -> Result<Located, Gone> {
        Ok(Located { object: None, is_poisoned: self.watched.contains(&address), is_mapped: true })
    }
}

impl Host for FakeHost {
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Gone> {
        self.bytes.extend((address..).zip(bytes.iter().copied()));
        Ok(())
    }

    fn confirm(&mut self) -> Result<(), Gone> {
        Ok(())
    }

    fn lend(&mut self, _: u64) -> Result<u64, Gone> {
        Err(Gone)
    }

    fn map(&mut self, _: &Range<u64>) -> Result<bool, Gone> {
        Ok(true)
    }

    fn unmap(&mut self, addresses: &Range<u64>) -> Result<(), Gone> {
        self.set_watched(addresses, false)
    }

    fn fill(&mut self, addresses: &Range<u64>, word: u32) -> Result<(), Gone> {
        self.bytes.extend(addresses.clone().map(|address| (address, word.to_le_bytes()[address as usize % 4])));
        Ok(())
    }

    fn set_watched(&mut self, addresses: &Range<u64>, is_watched: bool) -> Result<(), Gone> {
        self.watched.retain(|address| !addresses.contains(address));
        self.watched.extend(addresses.clone().filter(|_| is_watched));
        Ok(())
    }

    fn print(&mut self, _: &str) -> Result<(), Gone> {
        Ok(())
    }

    fn remind(&mut self, _: Duration) -> Result<(), Gone> {
        Ok(())
    }

    fn for_kernels(&mut self) -> &mut dyn warpcheck_sim::Host {
        self
    }
}

impl warpcheck_sim::Host for FakeHost {
    fn fetch(&mut self, addresses: Range<u64>) -> Option<warpcheck_sim::Contents> {
        self.read(addresses).ok().map(|values| warpcheck_sim::Contents { values, tags: Vec::new() })
    }
}

/// Each of its steps is on a line of its own.
pub struct Program {
    session: Session,
    host: FakeHost,
    lines: u32,
}

impl Program {
    pub fn new() -> Program {
        let mut session = Session::new(Options {
            profile: DeviceProfile::DEFAULT,
            budget: Budget { time: Duration::from_secs(600), steps: u64::MAX, threads: 1 },
            registers: Default::default(),
            devices: 1,
            outlives_faults: false,
            machine_bytes: MACHINE_BYTES,
        });
        session.device.load_module(&[PtxSource { text: BUMP_PTX.as_bytes(), path: "bump.ptx".as_ref() }]).unwrap();
        let mut program = Program { session, host: FakeHost::default(), lines: 0 };
        let module = ModuleHandle(program.call(Command::RegisterModule { version: 13_000, wrapper: Pointer(0) }));
        program.run([Command::RegisterKernel { module, function: BUMP, name: "bump".into() }]);
        program
    }

    /// A call whose result goes to a variable named `x`.
    pub fn next_line(&mut self) -> Call {
        self.lines += 1;
        let line = Some(Location { file: "main.cu".into(), line: self.lines, ..Location::default() });
        let source = Source { line, arguments: vec!["&x".into()], result_name: Some("x".into()), ..Source::default() };
        Call { name: "call".into(), site: source.into(), ..Call::default() }
    }

    pub fn execute(&mut self, call: &Call, command: &Command) -> Outcome<u64> {
        self.session.execute(&mut self.host, call, command)
    }

    /// Returns the status.
    pub fn call(&mut self, command: Command) -> u64 {
        let call = self.next_line();
        self.execute(&call, &command).unwrap()
    }

    /// Each must succeed.
    pub fn run(&mut self, commands: impl IntoIterator<Item = Command>) {
        commands.into_iter().for_each(|command| assert_eq!(self.call(command.clone()), 0, "{command:?}"));
    }

    /// Returns the pointer or the handle that the command stores through [`OUT`].
    pub fn create(&mut self, command: Command) -> u64 {
        self.run([command]);
        u64::from_le_bytes(self.host.read(OUT.0..OUT.0 + 8).unwrap().try_into().unwrap())
    }

    /// The launch of one warp of `bump` on this row.
    pub fn bump(&mut self, row: Pointer, stream: StreamHandle) -> Command {
        // Each launch has a table of its own, so that a list can hold several.
        self.lines += 1;
        let table = ARGUMENTS.0 + 16 * u64::from(self.lines);
        self.host.write(table, [table + 8, row.0].map(u64::to_le_bytes).as_flattened()).unwrap();
        let (config, arguments) = (LaunchConfig::new([1; 3], [32, 1, 1], 0), Pointer(table));
        Command::Launch(Launch {
            function: BUMP,
            config,
            arguments: crate::command::Arguments::Table(arguments),
            stream,
            is_cooperative: false,
        })
    }

    fn access(&mut self, address: u64, writes: bool) {
        if self.host.watched.contains(&address) {
            let (call, access) = (self.next_line(), HostAccess { addresses: address..address + 4, writes });
            self.session.notify(&mut self.host, &call, &HostEvent::Access(access)).unwrap();
        }
    }

    pub fn load(&mut self, array: Pointer, index: u64) -> i32 {
        let address = array.0 + 4 * index;
        self.access(address, false);
        i32::from_le_bytes(self.host.read(address..address + 4).unwrap().try_into().unwrap())
    }

    pub fn store(&mut self, array: Pointer, index: u64, value: i32) {
        self.access(array.0 + 4 * index, true);
        self.host.write(array.0 + 4 * index, &value.to_le_bytes()).unwrap();
    }

    pub fn end(&mut self, ending: Option<Ending>) {
        self.session.notify(&mut self.host, &Call::default(), &HostEvent::Exit).unwrap();
        self.session.conclude(&mut self.host, ending);
    }

    pub fn findings(&mut self) -> Vec<Finding> {
        self.session.log().findings().map(|(_, finding)| finding.clone()).collect()
    }

    pub fn partly_checked(&mut self) -> Vec<Kind> {
        self.session.log().partly_checked().into()
    }

    pub fn kinds(&mut self) -> Vec<Kind> {
        self.findings().iter().map(|finding| finding.kind).collect()
    }
}
