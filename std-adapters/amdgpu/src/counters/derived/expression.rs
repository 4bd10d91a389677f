//! The text of an expression, as steps in postfix order.

use crate::counters::{accumulators::Resolution, error::excerpt};

const MAX_NESTING: usize = 100;
const MAX_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Max,
    Min,
    Mean,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reduction {
    Sum,
    Max,
    Min,
    Mean,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step<'a> {
    Number(f64),
    Name(&'a str),
    Accumulate(&'a str, Resolution),
    /// Of the last two results.
    Apply(Operator),
    /// Of the last result, as is the next.
    Reduce(Reduction),
    /// `select`, or `reduce` over some dimensions only.
    ByDimension,
}

/// The error says what is wrong, and where.
pub(super) fn parse(text: &str) -> Result<Vec<Step<'_>>, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("the expression is over {} KiB long", MAX_BYTES >> 10));
    }
    let mut parser = Parser { text, rest: text.trim_start(), depth: 0, steps: Vec::new() };
    parser.sum()?;
    if parser.rest.is_empty() { Ok(parser.steps) } else { Err(parser.expected("an operator")) }
}

struct Parser<'a> {
    text: &'a str,
    /// It never starts with space.
    rest: &'a str,
    depth: usize,
    steps: Vec<Step<'a>>,
}

impl<'a> Parser<'a> {
    fn sum(&mut self) -> Result<(), String> {
        self.chain([('+', Operator::Add), ('-', Operator::Subtract)], |parser| {
            parser.chain([('*', Operator::Multiply), ('/', Operator::Divide)], Self::signed)
        })
    }

    fn chain(
        &mut self,
        operators: [(char, Operator); 2],
        operand: fn(&mut Self) -> Result<(), String>,
    ) -> Result<(), String> {
        operand(self)?;
        while let Some((_, operator)) = operators.into_iter().find(|&(sign, _)| self.eat(sign)) {
            operand(self)?;
            self.steps.push(Step::Apply(operator));
        }
        Ok(())
    }

    fn signed(&mut self) -> Result<(), String> {
        if self.depth > MAX_NESTING {
            return Err(format!("the expression is nested over {MAX_NESTING} deep"));
        }
        self.depth += 1;
        if self.eat('-') {
            self.steps.push(Step::Number(0.0));
            self.signed()?;
            self.steps.push(Step::Apply(Operator::Subtract));
        } else if self.eat('(') {
            self.sum()?;
            self.expect(')')?;
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            self.number()?;
        } else {
            let name = self.name().ok_or_else(|| self.expected("a name, a number or \"(\""))?;
            let step = if self.eat('(') { self.call(name)? } else { Step::Name(name) };
            self.steps.push(step);
        }
        self.depth -= 1;
        Ok(())
    }

    fn call(&mut self, function: &str) -> Result<Step<'a>, String> {
        let step = match function {
            "accumulate" => {
                let counter = self.name().ok_or_else(|| self.expected("a counter"))?;
                self.expect(',')?;
                let (high, low) = (Some(Resolution::High), Some(Resolution::Low));
                let resolution =
                    self.word(&[("HIGH_RES", high), ("LOW_RES", low), ("NONE", None)])?;
                resolution.map_or(Step::Name(counter), |it| Step::Accumulate(counter, it))
            }
            "reduce" => {
                self.first_argument()?;
                use Reduction::*;
                let words =
                    [("sum", Sum), ("max", Max), ("min", Min), ("avr", Mean), ("avg", Mean)];
                let reduction = self.word(&words)?;
                if self.eat(',') { self.dimensions()? } else { Step::Reduce(reduction) }
            }
            "select" => self.first_argument().and_then(|()| self.dimensions())?,
            "pmax" => self.pair(Operator::Max)?,
            "pmin" => self.pair(Operator::Min)?,
            "pavg" => self.pair(Operator::Mean)?,
            _ => {
                let known = "reduce, accumulate, select, pmax, pmin and pavg";
                return Err(format!("{} is no function; there are {known}", excerpt(function)));
            }
        };
        self.expect(')').map(|()| step)
    }

    fn first_argument(&mut self) -> Result<(), String> {
        self.sum()?;
        self.expect(',')
    }

    fn pair(&mut self, operator: Operator) -> Result<Step<'a>, String> {
        self.first_argument()?;
        self.sum().map(|()| Step::Apply(operator))
    }

    /// Such as `[DIMENSION_XCC=[0], DIMENSION_INSTANCE=[3]]`. Nothing uses them, so none is kept.
    fn dimensions(&mut self) -> Result<Step<'a>, String> {
        self.expect('[')?;
        let mut open = 1;
        let end = self.rest.find(|c| {
            open += i32::from(c == '[') - i32::from(c == ']');
            open == 0
        });
        self.take(end.unwrap_or(self.rest.len()));
        self.expect(']').map(|()| Step::ByDimension)
    }

    fn number(&mut self) -> Result<(), String> {
        let mut last = ' ';
        let end = self.rest.find(|c: char| {
            let is_exponent_sign = matches!((last, c), ('e' | 'E', '+' | '-'));
            last = c;
            !c.is_ascii_alphanumeric() && c != '.' && !is_exponent_sign
        });
        let end = end.unwrap_or(self.rest.len());
        let value = self.rest[..end].parse().map_err(|_| self.expected("a number"))?;
        self.take(end);
        self.steps.push(Step::Number(value));
        Ok(())
    }

    /// With its instance, as in `TCC_HIT[3]`.
    fn name(&mut self) -> Option<&'a str> {
        let after = self.rest.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        let digits =
            after.strip_prefix('[').map(|it| it.trim_start_matches(|c: char| c.is_ascii_digit()));
        let end = digits.and_then(|rest| rest.strip_prefix(']')).unwrap_or(after);
        (after.len() < self.rest.len()).then(|| self.take(self.rest.len() - end.len()))
    }

    fn word<T: Copy>(&mut self, words: &[(&str, T)]) -> Result<T, String> {
        let start = self.rest;
        let name = self.name().unwrap_or_default();
        words.iter().find(|word| word.0.eq_ignore_ascii_case(name)).map(|word| word.1).ok_or_else(
            || {
                self.rest = start;
                self.expected(&words.iter().map(|word| word.0).collect::<Vec<_>>().join(" or "))
            },
        )
    }

    fn take(&mut self, len: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(len);
        self.rest = rest.trim_start();
        taken
    }

    fn eat(&mut self, sign: char) -> bool {
        self.rest.starts_with(sign) && !self.take(1).is_empty()
    }

    fn expect(&mut self, sign: char) -> Result<(), String> {
        if self.eat(sign) { Ok(()) } else { Err(self.expected(&format!("\"{sign}\""))) }
    }

    fn expected(&self, what: &str) -> String {
        let column = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        let found = if self.rest.is_empty() { "the end".into() } else { excerpt(self.rest) };
        format!("expected {what} at character {column}, and found {found}")
    }
}
