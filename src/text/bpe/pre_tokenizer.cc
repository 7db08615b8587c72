#include "text/bpe/pre_tokenizer.h"

#include <string>
#include <utility>

#include "base/error.h"
#include "text/bpe/byte_level.h"
#include "text/bpe/regex.h"
#include "text/bpe/replacement.h"

namespace lockstep::bpe {
namespace {

using Step = PreTokenizer::Step;

constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

constexpr std::string_view kPunctuationPattern = R"([!-/:-@\[-`{-~\p{P}])";

// \w as Unicode defines it, which counts joiners and enclosed letters.
constexpr std::string_view kWordCharacters =
    "\\p{L}\\p{M}\\p{Nd}\\p{Nl}\\p{Pc}\u200C\u200D\u24B6-\u24E9\U0001F130-\U0001F149"
    "\U0001F150-\U0001F169\U0001F170-\U0001F189";

// What becomes of the delimiters at which a text is cut.
enum class Behavior { kIsolated, kRemoved, kMergedWithPrevious, kMergedWithNext, kContiguous };

Behavior ReadBehavior(const JsonField& field) {
  const std::string_view name = field.String().value_or("Isolated");
  if (name == "Isolated") return Behavior::kIsolated;
  if (name == "Removed") return Behavior::kRemoved;
  if (name == "MergedWithPrevious") return Behavior::kMergedWithPrevious;
  if (name == "MergedWithNext") return Behavior::kMergedWithNext;
  if (name == "Contiguous") return Behavior::kContiguous;
  field.Unsupported();
}

// Cuts a piece at the matches of a pattern, which must not be empty.
struct Splitter {
  void operator()(std::string_view piece, bool opens_text, const PieceSink& next) const {
    std::string_view word = piece.substr(0, 0);  // It is held back while it may still grow.
    bool after_delimiter = false;
    const auto pass_on = [&] {
      if (word.empty() || (after_delimiter && behavior == Behavior::kRemoved)) return;
      next(word, opens_text && word.data() == piece.data());
    };
    const auto add = [&](const char* end, bool is_delimiter) {
      const char* begin = word.data() + word.size();
      if (begin == end) return;
      const bool joins = Joins(after_delimiter, is_delimiter);
      if (!joins) pass_on();
      word = {joins ? word.data() : begin, end};
      after_delimiter = is_delimiter;
    };
    regex.FindAll(piece, [&](std::string_view match) {
      add(match.data(), invert);
      add(match.data() + match.size(), !invert);
    });
    add(piece.data() + piece.size(), invert);
    pass_on();
  }

  bool Joins(bool left_is_delimiter, bool right_is_delimiter) const {
    if (left_is_delimiter == right_is_delimiter) return behavior == Behavior::kContiguous;
    return behavior ==
           (right_is_delimiter ? Behavior::kMergedWithPrevious : Behavior::kMergedWithNext);
  }

  Regex regex;
  Behavior behavior = Behavior::kIsolated;
  bool invert = false;  // The delimiters are then what lies between the matches.
};

Step Isolate(std::string_view pattern) { return Splitter{Regex(pattern)}; }

// The words are the matches, and all else is dropped.
Step KeepOnly(std::string_view pattern) {
  return Splitter{Regex(pattern), Behavior::kRemoved, /*invert=*/true};
}

Step ReadSplit(const JsonField& step) {
  step.AllowOnly({"type", "pattern", "behavior", "invert"});
  const Regex regex = Regex::Read(step["pattern"]);
  if (regex.CanMatchEmpty()) {
    step["pattern"].Unsupported("Rewrite the pattern: it can match an empty string");
  }
  return Splitter{regex, ReadBehavior(step["behavior"].Required()), step["invert"].BoolOr(false)};
}

void AddLeadingSpace(std::string_view piece, bool opens_text, const PieceSink& next) {
  next(std::string(piece.starts_with(' ') ? "" : " ").append(piece), opens_text);
}

void Spell(std::string_view piece, bool opens_text, const PieceSink& next) {
  next(SpellBytes(piece), opens_text);
}

// Writes spaces as a visible mark, as SentencePiece does, and may put one before a piece.
class Metaspace {
 public:
  explicit Metaspace(const JsonField& step)
      : mark_spaces_{" ", ReadCharacter(step["replacement"])}, split_(step["split"].BoolOr(true)) {
    step.AllowOnly(
        {"type", "replacement", "str_rep", "prepend_scheme", "add_prefix_space", "split"});
    const JsonField field = step["prepend_scheme"];
    std::string_view scheme = step["add_prefix_space"].BoolOr(true) ? "always" : "never";
    if (!field.IsNull()) scheme = field.RequiredString();
    if (scheme != "always" && scheme != "first" && scheme != "never") field.Unsupported();
    prepend_to_first_ = scheme != "never";
    prepend_to_others_ = scheme == "always";
  }

  void operator()(std::string_view piece, bool opens_text, const PieceSink& next) const {
    const std::string& mark = mark_spaces_.to;
    std::string marked = mark_spaces_(piece);
    if ((opens_text ? prepend_to_first_ : prepend_to_others_) && !marked.starts_with(mark)) {
      marked.insert(0, mark);
    }
    for (std::string_view rest = marked; !rest.empty();) {
      const std::string_view word = split_ ? rest.substr(0, rest.find(mark, 1)) : rest;
      next(word, std::exchange(opens_text, false));
      rest.remove_prefix(word.size());
    }
  }

 private:
  Replacement mark_spaces_;
  bool split_;
  bool prepend_to_first_;
  bool prepend_to_others_;
};

}  // namespace

PreTokenizer::PreTokenizer(const JsonField& stage) {
  for (const JsonField& step : StepsOf(stage, "pretokenizers")) {
    const std::string& type = step["type"].RequiredString();
    if (type == "Split") {
      steps_.push_back(ReadSplit(step));
    } else if (type == "Digits") {
      step.AllowOnly({"type", "individual_digits"});
      steps_.push_back(Isolate(step["individual_digits"].BoolOr(false) ? R"(\p{N})" : R"(\p{N}+)"));
    } else if (type == "ByteLevel") {
      step.AllowOnly({"type", "add_prefix_space", "trim_offsets", "use_regex"});
      if (step["add_prefix_space"].BoolOr(true)) steps_.emplace_back(AddLeadingSpace);
      if (step["use_regex"].BoolOr(true)) steps_.push_back(Isolate(kGpt2Pattern));
      steps_.emplace_back(Spell);
    } else if (type == "Metaspace") {
      steps_.emplace_back(Metaspace(step));
    } else if (type == "Punctuation") {
      step.AllowOnly({"type", "behavior"});
      steps_.emplace_back(Splitter{Regex(kPunctuationPattern), ReadBehavior(step["behavior"])});
    } else if (type == "CharDelimiterSplit") {
      step.AllowOnly({"type", "delimiter"});
      steps_.emplace_back(
          Splitter{Regex::Literal(ReadCharacter(step["delimiter"])), Behavior::kRemoved});
    } else if (type == "Whitespace") {
      steps_.push_back(KeepOnly(fmt::format(R"([{0}]+|[^{0}\s]+)", kWordCharacters)));
    } else if (type == "WhitespaceSplit" || type == "BertPreTokenizer") {
      steps_.push_back(KeepOnly(R"(\S+)"));
      if (type == "BertPreTokenizer") steps_.push_back(Isolate(kPunctuationPattern));
    } else {
      step["type"].Unsupported();
    }
  }
}

PieceSink PreTokenizer::Into(PieceSink words) const {
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    words = [step, next = std::move(words)](std::string_view piece, bool opens_text) {
      (*step)(piece, opens_text, next);
    };
  }
  return words;
}

}  // namespace lockstep::bpe
