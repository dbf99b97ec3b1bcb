//! Telling a greeting from a task, before anything is read from the disk.

use crate::terms::is_stop_word;

const LONGEST: usize = 200;
const WORDS: &str = include_str!("small_talk.txt");
/// Greetings and thanks in Chinese and Japanese are made of these.
const CHARACTERS: &str = "你您好早上午安晚下谢多感再见拜嗯哦啊哈的吗呢呀了行可以对是不在嗨喂辛苦太棒很非常没问题客气继续最近怎么样谁こんにちはばおようありがとございます";

pub fn is_small_talk(text: &str) -> bool {
    let is_chat = |word: &str| {
        is_stop_word(word)
            || WORDS.split_whitespace().any(|known| known == word)
            || word.chars().all(|c| c.is_numeric() || CHARACTERS.contains(c))
    };
    text.len() <= LONGEST && text.to_lowercase().split(|c: char| !c.is_alphanumeric()).all(is_chat)
}
