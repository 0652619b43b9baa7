//! Finds the mistakes in a template that minijinja would report only while rendering.

use minijinja::{
    Environment, ErrorKind,
    machinery::{self, Instruction, Instructions, Token},
};

// minijinja's parser and compiler recurse once for each operator in `a ~ b ~ c`, each bracket and each `elif`.
const MAX_TOKENS_PER_TAG: usize = 400;
const MAX_BRACKET_DEPTH: usize = 20;
const MAX_ELIF_COUNT: usize = 100;

pub fn check_syntax_size(text: &str) -> Result<(), String> {
    let (mut token_count, mut bracket_depth, mut elif_count) = (0, 0usize, 0);
    for (token, span) in machinery::tokenize(text, false, Default::default()).map_while(Result::ok) {
        token_count += 1;
        match token {
            Token::VariableStart | Token::BlockStart => token_count = 0,
            Token::BracketOpen | Token::ParenOpen | Token::BraceOpen => bracket_depth += 1,
            Token::BracketClose | Token::ParenClose | Token::BraceClose => {
                bracket_depth = bracket_depth.saturating_sub(1)
            }
            Token::Ident("elif") => elif_count += 1,
            _ => {}
        }
        let counters = [
            (token_count, MAX_TOKENS_PER_TAG, "tokens in one tag"),
            (bracket_depth, MAX_BRACKET_DEPTH, "nested brackets"),
            (elif_count, MAX_ELIF_COUNT, "`elif` tags"),
        ];
        if let Some((_, max_count, subject)) = counters.iter().find(|(count, max_count, _)| count > max_count) {
            return Err(format!("more than {max_count} {subject}, at line {}", span.start_line));
        }
    }
    Ok(())
}

pub fn check_called_names(program: &Instructions, environment: &Environment) -> Result<(), String> {
    let instructions: Vec<_> = (0..).map_while(|index| program.get(index)).collect();
    let check_filter = |name: &str| match environment.empty_state().apply_filter(name, &[]) {
        Err(error) if error.kind() == ErrorKind::UnknownFilter => Err(format!("there is no filter `{name}`")),
        _ => Ok(()),
    };
    let check_test = |name: &str| match environment.empty_state().perform_test(name, &[]) {
        Err(error) if error.kind() == ErrorKind::UnknownTest => Err(format!("there is no test `{name}`")),
        _ => Ok(()),
    };
    for (index, instruction) in instructions.iter().enumerate() {
        match **instruction {
            Instruction::ApplyFilter(name, argument_count, _) => {
                check_filter(name)?;
                let get_literal = |position| get_literal_argument(&instructions[..index], argument_count?, position);
                match name {
                    "map" => get_literal(0).map_or(Ok(()), check_filter)?,
                    "select" | "reject" => get_literal(0).map_or(Ok(()), check_test)?,
                    "selectattr" | "rejectattr" => get_literal(1).map_or(Ok(()), check_test)?,
                    _ => {}
                }
            }
            Instruction::PerformTest(name, ..) => check_test(name)?,
            Instruction::CallFunction(name, _)
                if name != "loop" && environment.globals().all(|(global, _)| global != name) =>
            {
                return Err(format!("there is no function `{name}`"));
            }
            Instruction::CallMethod("cycle", _) | Instruction::CallMethod("changed", Some(_)) => {}
            Instruction::CallMethod(name, _) => {
                return Err(format!("there is no method `{name}`; use a filter, as in `value | upper`"));
            }
            Instruction::CallObject(_) => return Err("only a function can be called, by its name".into()),
            _ => {}
        }
    }
    Ok(())
}

/// The string at `position` in a filter's parentheses, if each argument there is a constant or a variable.
fn get_literal_argument<'a>(preceding: &[&'a Instruction], argument_count: u16, position: usize) -> Option<&'a str> {
    let arguments = &preceding[preceding.len().checked_sub(usize::from(argument_count) - 1)?..];
    let are_simple = arguments.iter().all(|it| matches!(it, Instruction::LoadConst(_) | Instruction::Lookup(_)));
    match arguments.get(position)? {
        Instruction::LoadConst(value) if are_simple => value.as_str(),
        _ => None,
    }
}
