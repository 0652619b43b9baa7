//! Assigns each table cell its row and column, as the HTML table model does.

use std::{ops::Range, rc::Rc};

use super::{
    dom::Node,
    limits::{LimitError, SizeLimit},
};

pub const TABLE_PARTS: [&str; 7] = ["caption", "tbody", "td", "tfoot", "th", "thead", "tr"];
/// Browsers clamp `colspan` to this.
const MAX_COLUMN_SPAN: i64 = 1000;
/// The length of `|  `, an empty cell in Markdown.
const MIN_CELL_BYTES: usize = 3;
/// A longer cell is referred to, not repeated, in the other positions that it spans.
const MAX_REPEATED_BYTES: usize = 200;

pub struct Row<'a> {
    pub node: Node<'a>,
    /// The index of the first row after its row group, where every `rowspan` ends.
    group_end: usize,
    is_in_head: bool,
}

impl<'a> Row<'a> {
    pub fn iter_cells(&self) -> impl Iterator<Item = Node<'a>> + use<'a> {
        self.node.iter_children_named(&["td", "th"])
    }

    /// A row of `th` cells may have an empty `td` in the corner.
    pub fn is_header(&self) -> bool {
        let is_blank = |node: Node| node.get_text().is_some_and(|text| text.trim().is_empty());
        let is_column_header = |cell: Node| cell.get_name() == "th" && cell.get_attribute("scope") != Some("row");
        let is_corner = |index, cell: Node| index == 0 && cell.iter_children().all(is_blank);
        self.is_in_head
            || self.iter_cells().any(is_column_header)
                && self.iter_cells().enumerate().all(|(index, cell)| is_column_header(cell) || is_corner(index, cell))
    }
}

/// Returns the rows in display order: the first `thead` at the top and the first `tfoot` at the bottom.
pub fn collect_rows(table: Node<'_>) -> Vec<Row<'_>> {
    let mut groups: Vec<_> = table.iter_children_named(&["thead", "tbody", "tfoot"]).collect();
    if let Some(index) = groups.iter().position(|group| group.get_name() == "thead") {
        groups[..=index].rotate_right(1);
    }
    if let Some(index) = groups.iter().position(|group| group.get_name() == "tfoot") {
        groups[index..].rotate_left(1);
    }
    let mut rows = Vec::new();
    for group in groups {
        let group_end = rows.len() + group.iter_children_named(&["tr"]).count();
        let is_in_head = group.get_name() == "thead";
        rows.extend(group.iter_children_named(&["tr"]).map(|node| Row { node, group_end, is_in_head }));
    }
    rows
}

pub struct Cell<'a> {
    pub node: Node<'a>,
    rows: Range<usize>,
    columns: Range<usize>,
}

/// Positions the cells of one row after another.
#[derive(Default)]
pub struct Layout {
    /// For each column, the index of the first row that no earlier cell spans.
    first_free_rows: Vec<usize>,
}

impl Layout {
    pub fn position_cells<'a>(&mut self, row_index: usize, row: &Row<'a>) -> impl Iterator<Item = Cell<'a>> {
        let (mut column, group_end) = (0, row.group_end);
        row.iter_cells().map(move |node| {
            while self.first_free_rows.get(column).is_some_and(|free_row| *free_row > row_index) {
                column += 1;
            }
            let column_span = node.parse_integer_attribute("colspan").unwrap_or(1).clamp(1, MAX_COLUMN_SPAN);
            let row_end = match node.parse_integer_attribute("rowspan").map(usize::try_from) {
                Some(Ok(0)) => group_end,
                Some(Ok(row_span)) => row_index.saturating_add(row_span).min(group_end),
                _ => row_index + 1,
            };
            let columns = column..column + column_span as usize;
            column = columns.end;
            if row_end > row_index + 1 {
                self.first_free_rows.resize(self.first_free_rows.len().max(column), 0);
                self.first_free_rows[columns.clone()].iter_mut().for_each(|row| *row = row_end.max(*row));
            }
            Cell { node, rows: row_index..row_end, columns }
        })
    }
}

/// Omits trailing columns in which no cell starts, since `colspan="100"` is a common way to span a whole row.
pub fn count_columns(rows: &[Row], size_limit: SizeLimit) -> Result<usize, LimitError> {
    let (mut layout, mut column_count) = (Layout::default(), 0);
    for (row_index, row) in rows.iter().enumerate() {
        for cell in layout.position_cells(row_index, row) {
            column_count = column_count.max(cell.columns.start + 1);
            // The delimiter row and the slots cost as much as several rows.
            size_limit.check_size((rows.len() + 4) * column_count * MIN_CELL_BYTES)?;
        }
    }
    Ok(column_count)
}

struct Slot {
    content: String,
    row_end: usize,
    /// The row and column of its top left position.
    start: (usize, usize),
}

/// The cell that occupies each column. Markdown has no spans, so a cell is repeated in every position that it spans.
pub struct RowBuffer(Vec<Option<Rc<Slot>>>);

impl RowBuffer {
    pub fn new(column_count: usize) -> Self {
        Self(vec![None; column_count])
    }

    pub fn insert_cell(&mut self, cell: &Cell, content: &str) {
        let start = (cell.rows.start, cell.columns.start);
        let slot = Rc::new(Slot { content: content.replace('|', "\\|"), row_end: cell.rows.end, start });
        for occupant in self.0[cell.columns.start..].iter_mut().take(cell.columns.len()) {
            // Where a `colspan` overlaps an earlier `rowspan`, the earlier cell stays.
            if occupant.as_ref().is_none_or(|occupant| occupant.row_end <= cell.rows.start) {
                *occupant = Some(slot.clone());
            }
        }
    }

    pub fn format_row(&self, row_index: usize, size_limit: SizeLimit) -> Result<String, LimitError> {
        let mut line = String::from("|");
        for content in self.iter_contents(row_index) {
            line.extend([" ", content, " |"]);
            size_limit.check_size(line.len())?;
        }
        Ok(line)
    }

    fn iter_contents(&self, row_index: usize) -> impl Iterator<Item = &str> {
        self.0.iter().enumerate().map(move |(column, slot)| {
            match slot.as_deref().filter(|slot| slot.row_end > row_index) {
                None => "",
                Some(slot) if slot.start == (row_index, column) || slot.content.len() <= MAX_REPEATED_BYTES => {
                    &slot.content
                }
                Some(slot) if slot.start.0 == row_index => "(same as left)",
                Some(_) => "(same as above)",
            }
        })
    }
}
