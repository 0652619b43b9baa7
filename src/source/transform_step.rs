//! Runs a filter or a template within the memory budget, on a thread unless it is small.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    catalog::{Context, Error},
    runtime::{MemoryPermit, SMALL_BUFFER_BYTES},
    transform::{TransformError, TransformLimits},
};

/// A hand-over to a thread costs more than most transforms of this size. The limits keep the event loop responsive.
const MAX_INLINE_INPUT_BYTES: usize = 16 << 10;
const MAX_INLINE_MEMORY_BYTES: usize = 512 << 10;
const MAX_INLINE_DURATION: Duration = Duration::from_micros(500);

/// A small input is tried on the event loop. An attempt on a thread reserves `estimated_bytes`, and if that is too little,
/// another reserves as much as one call may. Transforms are pure, so repeating one is harmless.
///
/// The permit covers the output. The outer error means that no memory became available.
pub async fn run_transform(
    context: &Context,
    input_bytes: usize,
    estimated_bytes: usize,
    max_output_bytes: usize,
    transform: impl Fn(&TransformLimits) -> Result<String, TransformError> + Send + Sync + 'static,
) -> Result<Result<(String, MemoryPermit), TransformError>, Error> {
    if input_bytes <= MAX_INLINE_INPUT_BYTES {
        let deadline = Instant::now() + MAX_INLINE_DURATION;
        let limits = TransformLimits {
            max_output_bytes: max_output_bytes.min(SMALL_BUFFER_BYTES),
            max_memory_bytes: MAX_INLINE_MEMORY_BYTES,
            is_cancelled: &|| Instant::now() > deadline,
        };
        if let Ok(output) = transform(&limits) {
            return Ok(Ok((output, MemoryPermit::default())));
        }
    }
    let (pool, transform) = (&context.0.memory.transforms, Arc::new(transform));
    let mut max_memory_bytes = estimated_bytes.min(pool.share_bytes);
    loop {
        let (mut permit, transform) = (context.reserve_memory(pool, max_memory_bytes).await?, transform.clone());
        let result = context.run_blocking(move |context| {
            let is_cancelled = &|| context.is_cancelled();
            let output = transform(&TransformLimits { max_output_bytes, max_memory_bytes, is_cancelled })?;
            permit.shrink_to(output.capacity());
            Ok((output, permit))
        });
        match result.await {
            Err(TransformError::MemoryLimitExceeded { .. } | TransformError::WorkLimitExceeded)
                if max_memory_bytes < pool.share_bytes =>
            {
                max_memory_bytes = pool.share_bytes;
            }
            result => return Ok(result),
        }
    }
}
