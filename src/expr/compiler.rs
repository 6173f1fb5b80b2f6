//! Resolves an expression's names and checks its types, giving code.

use std::collections::BTreeSet;

use strum::VariantNames;
use warpcheck_diagnostics::words;

use super::code::{Closure, Code, FLAT, Frame, SLOTS};
use super::reduce::{self, Range, Reduction};
use super::syntax::{Definition, Expr, Form, Loop};
use super::{DEPTH_LIMIT, Purpose, Scope, functions, operators, too_deep};
use crate::array::{ArrayType, Number};
use crate::error::{Mistake, Span, Text};

/// `let`s are expanded where they are used, so a few can describe an enormous tree.
const NODE_LIMIT: usize = 100_000;

const CONSTANTS: &[(&str, Number)] = &[
    ("pi", Number::Float(std::f64::consts::PI)),
    ("inf", Number::Float(f64::INFINITY)),
    ("nan", Number::Float(f64::NAN)),
    ("true", Number::Int(1)),
    ("false", Number::Int(0)),
];

pub struct Compiler<'a> {
    scope: &'a Scope<'a>,
    /// The array that is being computed, or `None` for a single number.
    array: Option<(&'a ArrayType, Purpose)>,
    /// The variables' names, by slot. The first `target_slots` are the flat position and the target's indices.
    variables: Vec<&'a str>,
    target_slots: usize,
    /// Inside a `let`, the variables between the target's and this one are out of sight.
    first_visible: usize,
    slots_read: BTreeSet<usize>,
    expanding: Vec<&'a str>,
    depth: usize,
    nodes: usize,
    pub memos: usize,
    pub buffers_read: BTreeSet<usize>,
    pub reads_round: bool,
}

impl<'a> Compiler<'a> {
    pub fn new(scope: &'a Scope<'a>, array: Option<(&'a ArrayType, Purpose)>, indices: &'a [Text]) -> Self {
        let variables: Vec<_> = std::iter::once("").chain(indices.iter().map(|index| &*index.value)).collect();
        Compiler {
            scope,
            array,
            target_slots: variables.len(),
            first_visible: variables.len(),
            variables,
            slots_read: BTreeSet::new(),
            expanding: Vec::new(),
            depth: 0,
            nodes: 0,
            memos: 0,
            buffers_read: BTreeSet::new(),
            reads_round: false,
        }
    }

    pub fn compile(&mut self, expr: &'a Expr) -> Result<Code, Mistake> {
        self.nodes += 1;
        if self.depth > 2 * DEPTH_LIMIT {
            return Err(too_deep(&expr.span));
        } else if self.nodes > NODE_LIMIT {
            let limit = words::grouped(NODE_LIMIT);
            return Err(Mistake::new(
                &expr.span,
                format!("with its `let`s expanded, this formula has over {limit} parts"),
            ));
        }
        self.depth += 1;
        let code = self.form(&expr.form, &expr.span);
        self.depth -= 1;
        code
    }

    fn form(&mut self, form: &'a Form, span: &Span) -> Result<Code, Mistake> {
        match form {
            Form::Number(number) => Ok(Code::constant(*number)),
            Form::Name(name) => self.name(name, span),
            Form::Member(buffer, member) => match self.scope.buffer(&format!("{}.{}", buffer.value, member.value)) {
                Some(field) => self.same_element(field, span),
                None => self.pitch(buffer, member),
            },
            Form::Index(name, indices) => self.indexed(name, indices, span),
            Form::Call(name, arguments) => {
                let arguments = arguments.iter().map(|argument| self.compile(argument)).collect::<Result<_, _>>()?;
                if matches!(&*name.value, "random" | "normal") {
                    // A draw differs every time, so nothing around it may be remembered.
                    self.slots_read.extend(0..self.variables.len());
                }
                let filling = self.array.filter(|(_, purpose)| *purpose == Purpose::Fill).map(|(ty, _)| ty.element);
                functions::call(name, arguments, span, filling)
            }
            Form::Reduce(name, term, loops) => self.reduction(name, term, loops, span),
            Form::Unary(operator, operand) => operators::unary(*operator, self.compile(operand)?, span),
            Form::Binary(operator, a, b) => {
                let (left, right) = (self.compile(a)?, self.compile(b)?);
                let known = self.is_fixed(b).then(|| Frame::value_of(&right)).flatten();
                operators::binary(*operator, left, (right, known), span)
            }
            Form::Choice(condition, yes, no) => {
                Ok(operators::choice(self.compile(condition)?, self.compile(yes)?, self.compile(no)?))
            }
            Form::String(_) | Form::Tuple(_) | Form::List(_) | Form::Struct(_) => {
                Err(Mistake::new(span, "a number is needed here"))
            }
        }
    }

    /// Whether an expression is arithmetic on numbers and parameters alone.
    fn is_fixed(&self, expr: &Expr) -> bool {
        match &expr.form {
            Form::Number(_) => true,
            Form::Name(name) => {
                self.scope.params.contains_key(name) && self.visible_slots().all(|slot| self.variables[slot] != name)
            }
            Form::Binary(_, a, b) => self.is_fixed(a) && self.is_fixed(b),
            _ => false,
        }
    }

    fn visible_slots(&self) -> impl Iterator<Item = usize> {
        (FLAT + 1..self.target_slots).chain(self.first_visible..self.variables.len()).rev()
    }

    fn slot(&mut self, slot: usize) -> Code {
        self.slots_read.insert(slot);
        Code::int(move |frame| frame.slots[slot].into())
    }

    fn name(&mut self, name: &str, span: &Span) -> Result<Code, Mistake> {
        let variable = self.visible_slots().find(|&slot| self.variables[slot] == name);
        if let Some(slot) = variable {
            return Ok(self.slot(slot));
        } else if let Some(param) = self.scope.params.get(name) {
            let number = param.number().ok_or_else(|| Mistake::new(span, format!("`{name}` is text, not a number")));
            return number.map(Code::constant);
        } else if let Some(definition) = self.scope.definition(name) {
            return self.expand(definition, Vec::new(), span);
        } else if let Some(buffer) = self.scope.buffer(name) {
            return self.same_element(buffer, span);
        } else if let Some(&(_, number)) = CONSTANTS.iter().find(|(known, _)| *known == name) {
            return Ok(Code::constant(number));
        }
        match (name, self.array) {
            ("index", Some(_)) => Ok(self.slot(FLAT)),
            ("round", Some((_, Purpose::Expectation))) => {
                self.reads_round = true;
                Ok(Code::int(|frame| frame.round.into()))
            }
            ("any", Some((_, Purpose::Expectation))) => Ok(Code::int(|frame| {
                frame.unchecked = true;
                0
            })),
            ("round" | "any", _) => Err(Mistake::new(span, format!("`{name}` belongs in `expect`"))),
            _ => Err(self.unknown(name, span)),
        }
    }

    fn unknown(&self, name: &str, span: &Span) -> Mistake {
        let variables = self.visible_slots().map(|slot| self.variables[slot]);
        Mistake::unknown(span, "name", name, variables.chain(self.scope.names()).chain(self.array.map(|_| "index")))
    }

    fn pitch(&self, name: &Text, member: &Text) -> Result<Code, Mistake> {
        let buffer = self.scope.buffer(&name.value).ok_or_else(|| self.unknown(&name.value, &name.span))?;
        match self.scope.buffers[buffer].pitch {
            _ if self.scope.buffers[buffer].is_structs => {
                let fields =
                    self.scope.buffers.iter().filter_map(|each| each.name.strip_prefix(&name.value)?.strip_prefix('.'));
                Err(Mistake::unknown(&member.span, "field", &member.value, fields))
            }
            _ if member.value != "pitch" => Err(Mistake::unknown(&member.span, "member", &member.value, ["pitch"])),
            Some(pitch) => Ok(Code::constant(Number::Int(pitch as i128))),
            None => Err(Mistake::new(&member.span, format!("`{}` has no pitch", name.value))
                .help("give the buffer `memory = \"pitched\"`")),
        }
    }

    /// Loads from `buffer` at the position that `position` computes, if any.
    fn load(&mut self, buffer: usize, position: Closure<Option<usize>>, span: &Span) -> Result<Code, Mistake> {
        let known = &self.scope.buffers[buffer];
        if self.array.is_none() {
            return Err(Mistake::new(span, format!("`{}` is a buffer, and one number is needed here", known.name)));
        } else if !known.filled {
            return Err(Mistake::new(span, format!("`{}` has no fill, so a formula cannot read it", known.name))
                .help("formulas read buffers as they were before the first statement ran"));
        }
        self.buffers_read.insert(buffer);
        Ok(Code::typed(known.ty.element.is_float(), move |frame| match (position(frame), &frame.inputs[buffer]) {
            (Some(position), Some(array)) => {
                if let Some(loads) = frame.loads {
                    loads.mark(buffer, position);
                }
                (array.get(position), 0.0)
            }
            _ => (Number::Int(0), 0.0),
        }))
    }

    fn require_numbers(&self, buffer: usize, span: &Span) -> Result<(), Mistake> {
        match &self.scope.buffers[buffer..] {
            [structs, field, ..] if structs.is_structs => {
                Err(Mistake::new(span, format!("`{}` is a buffer of structs", structs.name))
                    .help(format!("read one of its fields, as in {}[i]", field.name)))
            }
            _ => Ok(()),
        }
    }

    fn same_element(&mut self, buffer: usize, span: &Span) -> Result<Code, Mistake> {
        self.require_numbers(buffer, span)?;
        let known = &self.scope.buffers[buffer];
        let lines_up = |ty: &ArrayType| {
            let (own, other) = (ty.squeezed(), known.ty.squeezed());
            own == other || (ty.len() == known.ty.len() && own.len().min(other.len()) == 1)
        };
        match self.array {
            _ if known.ty.len() == 1 => self.load(buffer, Box::new(|_| Some(0)), span),
            Some((ty, _)) if !lines_up(ty) => {
                Err(Mistake::new(span, format!("`{}` is {}, which does not fit {ty}", known.name, known.ty))
                    .help("name the indices, as in \"c[i, j]\" = \"a[i, j] + b[j]\""))
            }
            _ => {
                self.slots_read.insert(FLAT);
                self.load(buffer, Box::new(|frame| Some(frame.slots[FLAT] as usize)), span)
            }
        }
    }

    fn integers(&mut self, exprs: &'a [Expr], what: &str) -> Result<Vec<Closure<i128>>, Mistake> {
        exprs.iter().map(|expr| self.compile(expr)?.into_int(&expr.span, what)).collect()
    }

    fn indexed(&mut self, name: &Text, indices: &'a [Expr], span: &Span) -> Result<Code, Mistake> {
        let indices = self.integers(indices, "an index")?;
        if let Some(definition) = self.scope.definition(&name.value) {
            return self.expand(definition, indices, span);
        }
        let buffer = self.scope.buffer(&name.value).ok_or_else(|| {
            let is_known = self.scope.params.contains_key(&name.value);
            let not_indexable = Mistake::new(&name.span, format!("`{}` is a parameter, not a buffer", name.value));
            if is_known { not_indexable } else { self.unknown(&name.value, &name.span) }
        })?;
        self.require_numbers(buffer, span)?;
        let (name, ty, at) = (name.value.clone(), self.scope.buffers[buffer].ty.clone(), span.clone());
        if indices.len() != ty.shape.len() {
            return Err(Mistake::new(span, format!("`{name}` is {ty}, so it takes {}", index_count(ty.shape.len()))));
        }
        let position: Closure<_> = Box::new(move |frame| {
            let mut position = 0;
            for (axis, (index, &extent)) in indices.iter().zip(&ty.shape).enumerate() {
                let index = index(frame);
                if !(0..extent as i128).contains(&index) {
                    frame.fail(&at, || format!("this reads index {index} on axis {axis} of `{name}`, which is {ty}"));
                    return None;
                }
                position = position * extent + index as usize;
            }
            Some(position)
        });
        self.load(buffer, position, span)
    }

    fn declare(&mut self, variable: &'a Text) -> Result<usize, Mistake> {
        if self.variables.len() >= SLOTS {
            return Err(Mistake::new(&variable.span, format!("a formula can nest at most {} indices", SLOTS - 1)));
        }
        self.variables.push(&variable.value);
        Ok(self.variables.len() - 1)
    }

    /// Ends the life of the variables from slot `first` on.
    fn release(&mut self, first: usize) {
        self.variables.truncate(first);
        self.slots_read.retain(|&slot| slot < first);
    }

    fn expand(
        &mut self,
        definition: &'a Definition,
        indices: Vec<Closure<i128>>,
        span: &Span,
    ) -> Result<Code, Mistake> {
        let (name, parameters) = (&*definition.target.name.value, &definition.target.indices);
        if self.expanding.contains(&name) {
            return Err(Mistake::new(span, format!("`{name}` is defined in terms of itself")));
        } else if indices.len() != parameters.len() {
            return Err(Mistake::new(span, format!("`{name}` takes {}", index_count(parameters.len()))));
        }
        let first = self.variables.len();
        let outer_visible = std::mem::replace(&mut self.first_visible, first);
        parameters.iter().try_for_each(|parameter| self.declare(parameter).map(drop))?;
        self.expanding.push(name);
        let body = self.compile(&definition.body)?;
        self.expanding.pop();
        self.first_visible = outer_visible;
        self.release(first);
        if indices.is_empty() {
            return Ok(body);
        }
        Ok(Code::typed(body.is_float(), move |frame| {
            // An index may itself use these slots, so all are computed before any is set.
            let mut values = [0; SLOTS];
            values.iter_mut().zip(&indices).for_each(|(value, index)| *value = index(frame) as i64);
            frame.slots[first..][..indices.len()].copy_from_slice(&values[..indices.len()]);
            body.run(frame)
        }))
    }

    fn reduction(&mut self, name: &Text, term: &'a Expr, loops: &'a [Loop], span: &Span) -> Result<Code, Mistake> {
        let unknown = |_| Mistake::unknown(&name.span, "reduction", &name.value, Reduction::VARIANTS);
        let reduction = name.value.parse().map_err(unknown)?;
        let first = self.variables.len();
        let read_outside = std::mem::take(&mut self.slots_read);
        let mut ranges = Vec::new();
        for each in loops {
            let bounds = self.integers(&each.range, "a bound of a range")?;
            let slot = self.declare(&each.variable)?;
            let condition = each.condition.as_ref().map(|condition| self.compile(condition)).transpose()?;
            ranges.push(Range { slot, bounds, condition: condition.map(Code::into_truth) });
        }
        let code = reduce::reduce(reduction, self.compile(term)?, ranges, span.clone());
        self.release(first);

        let reads: Vec<usize> = self.slots_read.iter().copied().collect();
        self.slots_read.extend(read_outside);
        let reads_all = |mut slots: std::ops::Range<usize>| slots.all(|slot| reads.contains(&slot));
        let follows_target = reads.contains(&FLAT) || (self.target_slots > 1 && reads_all(1..self.target_slots));
        if follows_target && reads_all(self.target_slots..first) {
            return Ok(code);
        }
        self.memos += 1;
        Ok(reduce::remembered(code, self.memos - 1, reads))
    }
}

pub fn index_count(rank: usize) -> String {
    if rank == 1 { "1 index".into() } else { format!("{rank} indices") }
}
