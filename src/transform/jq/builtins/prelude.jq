# Loaded after jaq's definitions. These replace those whose results differ from jq's, and add those that jaq lacks.

def isboolean: type == "boolean";
def isnumber: type == "number";
def isstring: type == "string";
def isarray: type == "array";
def isobject: type == "object";
def booleans: select(isboolean);
def numbers: select(isnumber);
def strings: select(isstring);
def arrays: select(isarray);
def objects: select(isobject);
def iterables: select(isarray or isobject);
def scalars: select(isarray or isobject | not);
def toarray: if isarray then . else [.] end;

def totype(is_valid; fallback): if is_valid then . else fromjson | if is_valid then . else fallback end end;
def tonumber: totype(isnumber; error("the string is not a number"));
def toboolean: totype(isboolean; error("the string is not a boolean"));
def gamma: lgamma;
def nearbyint: rint;

def last(f): reduce f as $value (null; $value);
def nth($index; f): if $index < 0 then error("the index of `nth` is negative") else first(skip($index; f)) end;
def IN(candidates): . as $value | any(candidates; . == $value);
def IN(source; candidates): any(source; IN(candidates));
def INDEX(rows; key): reduce (rows | {(key): .}) as $entry ({}; . + $entry);
def INDEX(key): INDEX(.[]; key);

def in(container): . as $key | container | has($key);
def inside(container): . as $part | container | contains($part);
def index($needle): indices($needle) | first;
def rindex($needle): indices($needle) | last;

def sort_by(f): _sort_by_keys(map([f]));
def group_by(f): _group_by_keys(map([f]));
def unique_by(f): group_by(f) | map(first);
def unique: _group_by_keys(.) | map(first);
def min_by(f): _min_by_keys(map([f]));
def max_by(f): _max_by_keys(map([f]));
def min: _min_by_keys(.);
def max: _max_by_keys(.);
def min_by_or_empty(f): select(. != []) | min_by(f);
def max_by_or_empty(f): select(. != []) | max_by(f);
def transpose: . as $rows | [range(map(length) | max // 0) as $column | $rows | map(.[$column])];
def flatten($depth):
  def expand($levels): .[] | if isarray and $levels != 0 then expand($levels - 1) end;
  if $depth < 0 then error("the depth of `flatten` is negative") else [expand($depth)] end;
def flatten: flatten(infinite);

def from_entries:
  def get_key: .key // .Key // .name // .Name // error("an entry has no `key` or `name`");
  def get_value: .[if has("value") then "value" else "Value" end];
  reduce (.[] | {(get_key): get_value}) as $member ({}; . + $member);
def with_entries(f): to_entries | map(f) | from_entries;

# Every loop that can extend a path calls `_check_path`. A definition cannot call the one that it replaces directly.
def _recurse(f): recurse(f | _check_path);
def _while(condition; f): while(condition; f | _check_path);
def _until(condition; f): until(condition; f | _check_path);
def recurse(f): _recurse(f);
def recurse(f; condition): _recurse(f | select(condition));
def while(condition; f): _while(condition; f);
def until(condition; f): _until(condition; f);
def getpath($path): reduce $path[] as $key (.; _check_path | .[$key]);

def _path(f): path(f);
def del(f): delpaths([path(f)]);
def pick(f): reduce path_value(f) as [$path, $value] (null; setpath($path; $value));
def paths(condition): skip(1; path_value(..)) | select(.[1] | condition)[0];
def leaf_paths: paths(scalars);
def walk(f): def visit: if isarray then map(visit) elif isobject then map_values(visit) end | f; visit;
def tostream:
  def emit($path):
    if (isarray or isobject) and length > 0 then
      keys_unsorted as $keys | ($keys[] as $key | .[$key] | emit($path + [$key])), [$path + $keys[-1:]]
    else [$path, .] end;
  emit([]);
def fromstream(events):
  foreach events as $event ([null, false];
    (if .[1] then null else .[0] end) as $value
    | if $event | length == 2 then [($value | setpath($event[0]; $event[1])), $event[0] == []]
      else [$value, ($event[0] | length == 1)] end;
    select(.[1])[0]);
def truncate_stream(events): . as $depth | null | events | select(.[0] | length > $depth) | .[0] |= .[$depth:];

def ltrimstr($prefix): if isstring and ($prefix | isstring) then _ltrimstr($prefix) end;
def rtrimstr($suffix): if isstring and ($suffix | isstring) then _rtrimstr($suffix) end;

def test($regex): ($regex | toarray) as [$pattern, $flags] | test($pattern; $flags);
def match($regex): ($regex | toarray) as [$pattern, $flags] | match($pattern; $flags);
def capture($regex): ($regex | toarray) as [$pattern, $flags] | capture($pattern; $flags);
def scan_($pattern; $flags): match($pattern; $flags) | if .captures == [] then .string else [.captures[].string] end;
def scan($pattern; $flags): scan_($pattern; "g" + $flags);
def scan($pattern): scan($pattern; null);
def split($pattern; $flags): split_($pattern; "g" + $flags);
def splits($pattern; $flags): split($pattern; $flags)[];
def splits($pattern): splits($pattern; null);
def sub($pattern; replacement): sub($pattern; replacement; null);
def gsub($pattern; replacement; $flags): sub($pattern; replacement; "g" + $flags);
def gsub($pattern; replacement): sub($pattern; replacement; "g");

def todateiso8601: if isnumber then floor end | strftime("%Y-%m-%dT%H:%M:%SZ");
def todate: todateiso8601;

def _replace($from; $to): split($from) | join($to);
def _format_row(format_string; $separator):
  if isarray | not then error("@csv and @tsv take an array") end
  | map(if isstring then format_string end) | join($separator);
def @csv: _format_row("\"" + _replace("\""; "\"\"") + "\""; ",");
def @tsv: _format_row(_replace("\\"; "\\\\") | _replace("\t"; "\\t") | _replace("\n"; "\\n") | _replace("\r"; "\\r"); "\t");
def @sh:
  toarray
  | map(if isstring then "'\(escape_sh)'" elif isarray or isobject then error("@sh takes scalars") else tojson end)
  | join(" ");
def @json: tojson;
def @base64d: tostring | . + "=" * ((4 - length % 4) % 4) | decode_base64;
