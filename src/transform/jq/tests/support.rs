use crate::transform::{
    jq::{compiler::FilterCompiler, filter::FilterInput},
    limits::{TransformError, TransformLimits},
};

pub const LIMITS: TransformLimits =
    TransformLimits { max_output_bytes: 1 << 20, max_memory_bytes: 4 << 20, is_cancelled: &|| false };

pub fn run_filter(text: &str, input: &str, limits: &TransformLimits) -> Result<String, TransformError> {
    let filter = FilterCompiler::default().compile_text(text).expect(text);
    filter.run(FilterInput::Json(input), "null", "null", limits)
}
