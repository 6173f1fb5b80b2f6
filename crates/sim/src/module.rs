//! A module in memory: its variables placed and initialised.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use warpcheck_diagnostics::Location;
use warpcheck_ptx::{self as ptx, Operand, Space, Statement, Type, Variable, variable_name};

use crate::isa::float::{Format, Round};
use crate::isa::speculation;
use crate::memory::address::CODE;
use crate::memory::{Label, Memory};
use crate::{AllocationId, Simulator, Stop};

/// The most that a module's variables may hold.
const VARIABLE_LIMIT: u64 = 1 << 30;

#[derive(Clone)]
pub struct LoadedModule {
    pub module: ptx::Module,
    /// The PTX itself, which findings point into when it has no line information.
    pub path: PathBuf,
    /// Of the global and constant variables, and of the functions.
    pub addresses: HashMap<String, u64>,
}

/// A module that a simulator has loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(usize);

/// The text of one translation unit.
#[derive(Clone, Copy)]
pub struct PtxSource<'a> {
    pub text: &'a [u8],
    /// What findings point at where the text has no line information. The file need not exist.
    pub path: &'a Path,
}

fn malformed(path: &Path, line: u32, problem: String) -> Stop {
    Stop::Malformed { problem, at: Location::new(path, line).into() }
}

impl Simulator {
    /// Links the sources into one module, and gives its variables their memory.
    pub fn load_module(&mut self, sources: &[PtxSource<'_>]) -> Result<ModuleId, Stop> {
        self.load_module_sharing(sources, &HashMap::new())
    }

    /// The same, except for the variables that are at the addresses in `shared` already, by their symbols.
    pub fn load_module_sharing(
        &mut self,
        sources: &[PtxSource<'_>],
        shared: &HashMap<String, u64>,
    ) -> Result<ModuleId, Stop> {
        let parse = |source: &PtxSource<'_>| {
            ptx::parse(&String::from_utf8_lossy(source.text))
                .map_err(|error| malformed(source.path, error.line, error.message))
        };
        let mut units = sources.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let mut module = if units.len() == 1 { units.remove(0) } else { ptx::link(units) };
        module.functions.iter_mut().filter_map(|function| function.body.as_deref_mut()).for_each(speculation::undo);
        let path = sources.first().map(|source| source.path.to_owned()).unwrap_or_default();
        self.modules.push(LoadedModule::load(module, path, shared, &mut self.memory)?.into());
        Ok(ModuleId(self.modules.len() - 1))
    }

    /// The first module that has a function or a variable with this symbol.
    pub fn module_with(&self, symbol: &str) -> Option<ModuleId> {
        self.modules.iter().position(|module| module.addresses.contains_key(symbol)).map(ModuleId)
    }

    /// The allocation of a `__device__` or `__constant__` variable.
    pub fn variable(&self, module: ModuleId, symbol: &str) -> Option<AllocationId> {
        self.memory.near(*self.module(module).addresses.get(symbol)?)
    }

    /// The symbols and allocations of the variables whose first values mean the same on any device, unlike addresses.
    pub fn plain_variables(&self, module: ModuleId) -> Vec<(String, AllocationId)> {
        let is_number = |value: &Operand| matches!(value, Operand::Int(_) | Operand::F32(_) | Operand::F64(_));
        let plain = self.module(module).module.variables.iter().filter(|each| each.initial.iter().all(is_number));
        plain.filter_map(|each| Some((each.name.clone(), self.variable(module, &each.name)?))).collect()
    }

    pub(crate) fn module(&self, id: ModuleId) -> &Rc<LoadedModule> {
        &self.modules[id.0]
    }
}

impl LoadedModule {
    fn load(
        module: ptx::Module,
        path: PathBuf,
        shared: &HashMap<String, u64>,
        memory: &mut Memory,
    ) -> Result<LoadedModule, Stop> {
        let mut addresses = shared.clone();
        // A definition replaces the declaration before it.
        for (number, function) in module.functions.iter().enumerate() {
            if function.body.is_some() || !addresses.contains_key(&function.name) {
                addresses.insert(function.name.clone(), CODE + number as u64);
            }
        }

        let bodies = module.functions.iter().flat_map(|function| function.body.iter().flatten());
        let in_bodies = bodies
            .filter_map(|statement| if let Statement::Declare(variable) = statement { Some(variable) } else { None });
        let is_placed =
            |variable: &&Variable| matches!(variable.space, Space::Global | Space::Const) && !variable.is_extern;
        let (mut placed, mut total) = (Vec::new(), 0);
        for variable in
            module.variables.iter().chain(in_bodies).filter(is_placed).filter(|each| !shared.contains_key(&each.name))
        {
            total += variable.bytes();
            if total > VARIABLE_LIMIT {
                return Err(malformed(&path, variable.line, "the module's variables take more than 1 GiB".into()));
            }
            let id = memory.allocate(variable.bytes(), Label::Named(format!("`{}`", variable_name(&variable.name))))?;
            memory[id].is_read_only = variable.space == Space::Const;
            addresses.insert(variable.name.clone(), memory[id].start);
            placed.push((id, variable));
        }

        for (id, variable) in placed {
            let width = variable.ty.bytes() as usize;
            let mut initial = vec![0; width * variable.initial.len()];
            for (operand, element) in variable.initial.iter().zip(initial.chunks_mut(width)) {
                let invalid =
                    || malformed(&path, variable.line, format!("`{}` has an invalid initialiser", variable.name));
                let value = initial_value(operand, variable.ty, &addresses).ok_or_else(invalid)?;
                element.copy_from_slice(&u128::from(value).to_le_bytes()[..width]);
            }
            memory[id].fill(0..variable.bytes(), 0, true);
            memory[id].store(0, &initial, &[]);
        }
        Ok(LoadedModule { module, path, addresses })
    }
}

fn initial_value(operand: &Operand, ty: Type, addresses: &HashMap<String, u64>) -> Option<u64> {
    match operand {
        Operand::Name(name, offset) | Operand::Generic(name, offset) => {
            Some(addresses.get(name)?.wrapping_add_signed(*offset))
        }
        Operand::Masked(mask, whole) => {
            (initial_value(whole, Type::U64, addresses)? & mask).checked_shr(mask.trailing_zeros())
        }
        literal => literal_bits(literal, ty),
    }
}

/// A literal as a value of the type of the instruction or variable that it belongs to.
pub fn literal_bits(literal: &Operand, ty: Type) -> Option<u64> {
    Some(match (literal, ty) {
        (&Operand::Int(value), Type::Pred) => (value != 0).into(),
        (&Operand::Int(value), Type::F32) => Format::F32.of_integer(value.into(), Round::Nearest),
        (&Operand::Int(value), Type::F64) => Format::F64.of_integer(value.into(), Round::Nearest),
        (&Operand::Int(value), _) => value as u64,
        (&Operand::F32(bits), Type::F64) => f64::from(f32::from_bits(bits)).to_bits(),
        (&Operand::F32(bits), _) => bits.into(),
        (&Operand::F64(bits), Type::F32 | Type::B32) => Format::F32.narrow(f64::from_bits(bits), Round::Nearest),
        (&Operand::F64(bits), _) => bits,
        _ => return None,
    })
}
