//! Bounds the size of the converted schemas, since inlining `$ref` can grow one exponentially.

/// About 6,000 tokens.
const MAX_SHARE_BYTES: usize = 24_000;
/// With what it takes from the pool. Clients see a shortened schema, and `describe_tool` gives the rest.
const MAX_TOOL_BYTES: usize = 240_000;
const MAX_RESERVE_PER_TOOL: usize = 200_000;

pub struct ImportBudget {
    /// Divided evenly among the remaining tools.
    shared_bytes: usize,
    remaining_tool_count: usize,
    /// For the few tools that exceed their share.
    pool_bytes: usize,
    /// For tools that exceed both even without nested schemas.
    reserve_bytes: usize,
}

impl ImportBudget {
    pub fn new(input_bytes: usize, tool_count: usize) -> Self {
        let shared_bytes = input_bytes + (2 << 20);
        Self {
            shared_bytes,
            remaining_tool_count: tool_count,
            pool_bytes: 3 * shared_bytes,
            reserve_bytes: shared_bytes,
        }
    }

    fn get_share(&self) -> usize {
        (self.shared_bytes / self.remaining_tool_count.max(1)).min(MAX_SHARE_BYTES)
    }

    /// Returns the budget of the next tool.
    pub fn get_tool_budget(&self) -> usize {
        (self.get_share() + self.pool_bytes / 8).min(MAX_TOOL_BYTES)
    }

    pub fn get_fallback_budget(&self) -> usize {
        self.get_tool_budget() + self.reserve_bytes.min(MAX_RESERVE_PER_TOOL)
    }

    pub fn charge_tool(&mut self, byte_count: usize) {
        let (share, tool_budget) = (self.get_share(), self.get_tool_budget());
        self.shared_bytes -= byte_count.min(share);
        self.pool_bytes -= byte_count.min(tool_budget).saturating_sub(share);
        self.reserve_bytes -= byte_count.saturating_sub(tool_budget);
        self.remaining_tool_count = self.remaining_tool_count.saturating_sub(1);
    }
}
