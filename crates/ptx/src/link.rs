//! Joins separately compiled modules into one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Module, Operand, SourceLine, Statement};

/// A module's private names are changed where another module has used them.
pub fn link(modules: Vec<Module>) -> Module {
    let mut whole = Module::default();
    let public = |module: &Module| names(module).filter(|name| !module.private.contains(name)).collect::<Vec<_>>();
    let mut taken: HashSet<String> = modules.iter().flat_map(public).collect();
    for (number, mut module) in modules.into_iter().enumerate() {
        let clashing = module.private.iter().filter(|name| !taken.insert(name.to_string()));
        let renamed = clashing.map(|name| (name.clone(), format!("{name}.{number}"))).collect();
        let first_file = whole.files.keys().next_back().map_or(0, |last| last + 1);
        rewrite(&mut module, &renamed, first_file);
        (whole.target, whole.is_debug) = (whole.target.max(module.target), module.is_debug);
        whole.files.extend(module.files.into_iter().map(|(file, path)| (first_file + file, path)));
        whole.variables.extend(module.variables);
        whole.functions.extend(module.functions);
    }
    let defined: HashSet<_> =
        whole.variables.iter().filter(|each| !each.is_extern).map(|each| each.name.clone()).collect();
    whole.variables.retain(|variable| !(variable.is_extern && defined.contains(&variable.name)));
    whole
}

fn names(module: &Module) -> impl Iterator<Item = String> {
    module.variables.iter().map(|each| each.name.clone()).chain(module.functions.iter().map(|each| each.name.clone()))
}

fn rewrite(module: &mut Module, renamed: &HashMap<String, String>, first_file: u32) {
    let rename = &|name: &mut String| renamed.get(name).into_iter().for_each(|new| name.clone_from(new));
    for variable in &mut module.variables {
        rename(&mut variable.name);
        variable.initial.iter_mut().for_each(|operand| each_name(operand, rename));
    }
    for function in &mut module.functions {
        rename(&mut function.name);
        for statement in function.body.iter_mut().flatten() {
            if let Statement::Instruction(instruction) = statement {
                instruction.operands.iter_mut().for_each(|operand| each_name(operand, rename));
                let moved = instruction.origin.iter().map(|at| SourceLine { file: first_file + at.file, ..*at });
                instruction.origin = Arc::from_iter(moved);
            }
        }
    }
}

fn each_name(operand: &mut Operand, visit: &dyn Fn(&mut String)) {
    match operand {
        Operand::Name(name, _) | Operand::Generic(name, _) => visit(name),
        Operand::Masked(_, inner) => each_name(inner, visit),
        Operand::Vector(parts) | Operand::Address(parts) | Operand::Group(parts) => {
            parts.iter_mut().for_each(|part| each_name(part, visit))
        }
        _ => {}
    }
}
