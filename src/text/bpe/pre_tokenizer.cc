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

Step Isolate(std::string_view pattern) {
  return [regex = Regex(pattern)](std::string_view piece, bool opens_text, const PieceSink& next) {
    regex.Split(piece,
                [&](std::string_view part) { next(part, std::exchange(opens_text, false)); });
  };
}

// Ends a piece after each `delimiter`, as Gemma's tokenizers do.
Step SplitAfter(const std::string& delimiter) {
  return [delimiter](std::string_view rest, bool opens_text, const PieceSink& next) {
    while (!rest.empty()) {
      const std::size_t at = rest.find(delimiter);
      const std::size_t size = at == std::string_view::npos ? rest.size() : at + delimiter.size();
      next(rest.substr(0, size), std::exchange(opens_text, false));
      rest.remove_prefix(size);
    }
  };
}

Step ReadSplit(const JsonField& step) {
  step.AllowOnly({"type", "pattern", "behavior", "invert"});
  if (step["behavior"].RequiredString() == "MergedWithPrevious" && !step["invert"].BoolOr(false)) {
    step["pattern"].AllowOnly({"String"});
    return SplitAfter(ReadCharacter(step["pattern"]["String"]));
  }
  step["pattern"].AllowOnly({"Regex"});
  if (step["behavior"].RequiredString() != "Isolated") step["behavior"].Unsupported();
  if (step["invert"].BoolOr(false)) step["invert"].Unsupported();
  const JsonField pattern = step["pattern"]["Regex"];
  const std::string& source = pattern.RequiredString();
  try {
    return Isolate(source);
  } catch (const Error& error) {
    pattern.Unsupported(fmt::format("Rewrite the pattern: {}", error.what()));
  }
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
