//! Words that APIs use for the same thing. None is specific to one API.

use std::sync::LazyLock;

use super::terms::stem_word;

/// The words of a group match each other. A word after `|` matches those before it, but not the reverse.
const GROUPS: [&str; 14] = [
    "get retrieve read fetch 조회 | show view describe detail info download 상세 보기",
    "list 목록 | get fetch retrieve all show browse enumerate history recent available 전체",
    "create add post 생성 추가 등록 | new make open register insert write submit publish start 작성 만들",
    "update edit modify patch put 수정 변경 | change set rename replace close configure 편집 바꾸",
    "delete remove destroy 삭제 제거 | erase drop discard revoke cancel 지우",
    "search find query 검색 | lookup filter 찾기",
    "set put | assign configure",
    "run execute trigger dispatch invoke start 실행 | launch",
    "cancel stop abort terminate 취소 중지",
    "upload attach 첨부",
    "webhook hook",
    "enable activate",
    "disable deactivate",
    "authenticated current me my self | own mine 내",
];

static STEMMED_GROUPS: LazyLock<Vec<[Vec<String>; 2]>> = LazyLock::new(|| {
    let stem_group = |group: &&str| {
        let (mutual, one_way) = group.split_once('|').unwrap_or((group, ""));
        [mutual, one_way].map(|words| words.split_whitespace().map(stem_word).collect())
    };
    GROUPS.iter().map(stem_group).collect()
});

/// `term` and the results are stemmed.
pub fn iter_synonyms(term: &str) -> impl Iterator<Item = &'static str> {
    let groups = STEMMED_GROUPS.iter().filter(move |group| group.iter().flatten().any(|word| word == term));
    groups.flat_map(|[mutual, _]| mutual).map(String::as_str).filter(move |word| *word != term)
}
