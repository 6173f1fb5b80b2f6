//! Directives, declarations and function bodies.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::lexer::{Token, Tokens};
use super::syntax::*;
use super::{Arch, SyntaxError};

/// Longer chains of inlined calls keep their innermost line and their outer end.
const ORIGIN_LIMIT: usize = 32;

pub fn parse(text: &str) -> Result<Module, SyntaxError> {
    let mut parser =
        Parser { tokens: Tokens::new(text)?, module: Module::default(), origin: [].into(), origins: HashMap::new() };
    if parser.tokens.peek() != Token::Directive("version") {
        return Err(parser.tokens.expected("`.version`"));
    }
    while parser.tokens.peek() != Token::End {
        parser.top_level()?;
    }
    Ok(parser.module)
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    module: Module,
    origin: Arc<[SourceLine]>,
    /// The latest origin of each file, line and column, which is what an `inlined_at` refers to.
    origins: HashMap<[u32; 3], Arc<[SourceLine]>>,
}

impl Parser<'_> {
    fn top_level(&mut self) -> Result<(), SyntaxError> {
        let (mut is_extern, mut is_private) = (false, true);
        while let Token::Directive(linkage @ ("visible" | "extern" | "weak" | "common")) = self.tokens.peek() {
            (is_extern, is_private) = (is_extern || linkage == "extern", false);
            self.tokens.advance();
        }
        let Token::Directive(directive) = self.tokens.peek() else { return Err(self.tokens.expected("a directive")) };
        if directive.parse::<Space>().is_ok() {
            let variables = self.declaration(is_extern)?;
            self.module.private.extend(variables.iter().filter(|_| is_private).map(|variable| variable.name.clone()));
            self.module.variables.extend(variables);
            return Ok(());
        }
        let unknown = self.tokens.error(format!("unknown directive `.{directive:.60}`"));
        self.tokens.advance();
        match directive {
            "version" => self.tokens.operand().map(drop),
            "address_size" if self.tokens.count()? == 64 => Ok(()),
            "address_size" => Err(SyntaxError { message: "only 64-bit addresses are supported".into(), ..unknown }),
            "target" => self.target(),
            "file" => self.file(),
            "section" => self.tokens.skip_past("}"),
            "pragma" | "alias" => self.tokens.skip_past(";"),
            "entry" | "func" => self.function(directive == "entry", is_private),
            _ => Err(unknown),
        }
    }

    fn target(&mut self) -> Result<(), SyntaxError> {
        loop {
            let word = self.tokens.word()?;
            self.module.is_debug |= word == "debug";
            if let Some(arch) = word.strip_prefix("sm_") {
                let number = arch.trim_end_matches(char::is_alphabetic).parse();
                let number = number.map_err(|_| self.tokens.error(format!("unknown target `sm_{arch:.60}`")))?;
                self.module.target = Arch { number, is_specific: arch.ends_with('a') };
            }
            if !self.tokens.eat(",") {
                return Ok(());
            }
        }
    }

    fn file(&mut self) -> Result<(), SyntaxError> {
        let number = self.tokens.count()?;
        let Token::String(path) = self.tokens.peek() else { return Err(self.tokens.expected("a file name")) };
        self.tokens.advance();
        self.module.files.insert(number, unescape(path));
        while self.tokens.eat(",") {
            self.tokens.operand()?;
        }
        Ok(())
    }

    fn function(&mut self, is_kernel: bool, is_private: bool) -> Result<(), SyntaxError> {
        let results = self.parameters()?;
        let name = self.tokens.word()?.to_owned();
        let params = self.parameters()?;
        let mut tuning = BTreeMap::new();
        while let Token::Directive(directive) = self.tokens.peek() {
            self.tokens.advance();
            if directive == "pragma" {
                self.tokens.skip_past(";")?;
            } else if ["visible", "extern", "weak", "entry", "func", "global", "shared", "const"].contains(&directive) {
                return Err(self.tokens.error(format!("`{name:.60}` has neither a body nor a `;`")));
            }
            let mut numbers = Vec::new();
            while matches!(self.tokens.peek(), Token::Number(_)) || self.tokens.eat(",") {
                numbers.push(self.tokens.count()?);
            }
            tuning.insert(directive.to_owned(), numbers);
        }
        let body = if self.tokens.eat(";") { None } else { Some(self.body()?) };
        self.module.private.extend(is_private.then(|| name.clone()));
        self.module.functions.push(Function { name, is_kernel, results, params, body, tuning });
        Ok(())
    }

    fn parameters(&mut self) -> Result<Vec<Variable>, SyntaxError> {
        let mut parameters = Vec::new();
        if self.tokens.eat("(") {
            while !self.tokens.eat(")") {
                if !parameters.is_empty() {
                    self.tokens.require(",")?;
                }
                let qualified = self.qualifiers(false)?;
                parameters.push(self.declarator(qualified)?);
            }
        }
        Ok(parameters)
    }

    fn declaration(&mut self, is_extern: bool) -> Result<Vec<Variable>, SyntaxError> {
        let qualified = self.qualifiers(is_extern)?;
        let mut variables = vec![self.declarator(qualified.clone())?];
        while self.tokens.eat(",") {
            variables.push(self.declarator(qualified.clone())?);
        }
        self.tokens.require(";").map(|()| variables)
    }

    /// Everything before the name.
    fn qualifiers(&mut self, is_extern: bool) -> Result<Variable, SyntaxError> {
        let (mut space, mut ty, mut align, mut elements, mut describes_pointee) = (None, None, None, 1, false);
        while let Token::Directive(qualifier) = self.tokens.peek() {
            let unknown = self.tokens.error(format!("unknown qualifier `.{qualifier:.60}`"));
            self.tokens.advance();
            match qualifier {
                "ptr" => describes_pointee = true,
                "align" if describes_pointee => drop(self.tokens.count()?),
                "align" => align = Some(self.tokens.count()?),
                "attribute" => self.tokens.skip_past(")")?,
                "v2" => elements = 2,
                "v4" => elements = 4,
                _ => match qualifier.parse() {
                    Ok(named) => space = space.or(Some(named)),
                    Err(_) => ty = Some(qualifier.parse::<Type>().map_err(|_| unknown)?),
                },
            }
        }
        let (space, ty) = space.zip(ty).ok_or_else(|| self.tokens.expected("a state space and a type"))?;
        let align = align.unwrap_or(ty.bytes() * elements);
        if !align.is_power_of_two() {
            return Err(self.tokens.error(format!("an alignment of {align} is not a power of two")));
        }
        let (name, initial, line) = (String::new(), Vec::new(), self.tokens.line());
        Ok(Variable { name, space, ty, align, elements, is_array: false, numbered: None, initial, is_extern, line })
    }

    fn declarator(&mut self, mut variable: Variable) -> Result<Variable, SyntaxError> {
        variable.name = self.tokens.word()?.to_owned();
        if self.tokens.eat("<") {
            variable.numbered = Some(self.tokens.count()?);
            self.tokens.require(">")?;
        }
        while self.tokens.eat("[") {
            let extent = if self.tokens.peek() == Token::Symbol("]") { 0 } else { self.tokens.count()? };
            let elements = variable.elements.checked_mul(extent);
            variable.elements = elements.ok_or_else(|| self.tokens.error("this array has 2^32 elements or more"))?;
            variable.is_array = true;
            self.tokens.require("]")?;
        }
        if self.tokens.eat("=") {
            flatten(self.tokens.operand()?, &mut variable.initial);
            if variable.elements == 0 {
                variable.elements = variable.initial.len() as u32;
            } else if variable.initial.len() > variable.elements as usize {
                return Err(self.tokens.error(format!("`{:.60}` has more initialisers than elements", variable.name)));
            }
        }
        Ok(variable)
    }

    fn body(&mut self) -> Result<Vec<Statement>, SyntaxError> {
        self.tokens.require("{")?;
        self.origin = [].into();
        let mut body = Vec::new();
        let mut depth = 0;
        loop {
            match (self.tokens.peek(), self.tokens.peek_second()) {
                (Token::Symbol(brace @ ("{" | "}")), _) => {
                    self.tokens.advance();
                    depth += if brace == "{" { 1 } else { -1 };
                    if depth < 0 {
                        return Ok(body);
                    }
                    body.push(if brace == "{" { Statement::Open } else { Statement::Close });
                }
                (Token::Symbol(";"), _) | (Token::Directive("pragma"), _) => self.tokens.skip_past(";")?,
                (Token::Directive("loc"), _) => self.source_line()?,
                (Token::Directive(_), _) => body.extend(self.declaration(false)?.into_iter().map(Statement::Declare)),
                (Token::Word(_), Token::Symbol(":")) => body.push(self.label()?),
                (Token::Word(_) | Token::Symbol("@"), _) => body.push(Statement::Instruction(self.instruction()?)),
                _ => return Err(self.tokens.expected("an instruction or `}`")),
            }
        }
    }

    fn label(&mut self) -> Result<Statement, SyntaxError> {
        let name = self.tokens.word()?.to_owned();
        self.tokens.require(":")?;
        match self.tokens.peek() {
            Token::Directive("callprototype" | "calltargets") => self.tokens.skip_past(";")?,
            Token::Directive("branchtargets") => {
                self.tokens.advance();
                let mut targets = vec![self.tokens.word()?.to_owned()];
                while self.tokens.eat(",") {
                    targets.push(self.tokens.word()?.to_owned());
                }
                return self.tokens.require(";").map(|()| Statement::Targets(name, targets));
            }
            _ => {}
        }
        Ok(Statement::Label(name))
    }

    fn position(&mut self) -> Result<[u32; 3], SyntaxError> {
        Ok([self.tokens.count()?, self.tokens.count()?, self.tokens.count()?])
    }

    fn source_line(&mut self) -> Result<(), SyntaxError> {
        self.tokens.advance();
        let position = self.position()?;
        let mut origin = vec![SourceLine { file: position[0], line: position[1] }];
        while self.tokens.eat(",") {
            if self.tokens.word()? == "inlined_at" {
                let caller = self.position()?;
                match self.origins.get(&caller) {
                    Some(chain) => origin.extend(&chain[chain.len().saturating_sub(ORIGIN_LIMIT)..]),
                    None => origin.push(SourceLine { file: caller[0], line: caller[1] }),
                }
            } else {
                self.tokens.operand()?;
            }
        }
        // Line 0 marks code that the optimiser merged from several lines; the previous line is the best guess.
        if position[1] != 0 {
            self.origin = origin.into();
            self.origins.insert(position, self.origin.clone());
        }
        Ok(())
    }

    fn instruction(&mut self) -> Result<Instruction, SyntaxError> {
        let line = self.tokens.line();
        let guard = self.tokens.eat("@").then(|| self.tokens.operand()).transpose()?;
        let mut spelling = self.tokens.word()?.to_owned();
        let mut operands = Vec::new();
        while !self.tokens.eat(";") {
            if let Token::Directive(modifier) = self.tokens.peek() {
                spelling.extend([".", modifier]);
                self.tokens.advance();
            } else if operands.is_empty() || self.tokens.eat(",") {
                operands.push(self.tokens.operand()?);
            } else {
                return Err(self.tokens.expected("`,` or `;`"));
            }
        }
        Ok(Instruction { guard, spelling, operands, line, origin: self.origin.clone() })
    }
}

fn flatten(initialiser: Operand, into: &mut Vec<Operand>) {
    match initialiser {
        Operand::Vector(items) => items.into_iter().for_each(|item| flatten(item, into)),
        single => into.push(single),
    }
}

/// File names are written as C strings, with octal escapes for what is not ASCII.
fn unescape(text: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = text.as_bytes();
    while let Some((&first, after)) = rest.split_first() {
        let (byte, length) = match (first, after) {
            (b'\\', &[a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..]) => {
                ((a & 3) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            (b'\\', &[escaped, ..]) => (escaped, 2),
            _ => (first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
