#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "text/bpe/json_field.h"

namespace lockstep::bpe {

// A pattern in the dialect of tokenizer.json, which is Oniguruma's, run by PCRE2. Any thread.
// The installed PCRE2 decides what is a letter, so it takes characters newer than its Unicode
// version for symbols. The ids of such text can differ from the tokenizers library's.
class Regex {
 public:
  // Throws Error if `pattern` is malformed, or uses a construct that the two dialects read
  // differently.
  explicit Regex(std::string_view pattern);

  // From a step's "pattern", which holds a "Regex" or a literal "String".
  static Regex Read(const JsonField& pattern);
  static Regex Literal(std::string_view text);

  bool CanMatchEmpty() const;

  // Passes on the matches in order, as views into `text`, which must be valid UTF-8. Throws Error
  // if the pattern backtracks far more than the text is long.
  void FindAll(std::string_view text, const std::function<void(std::string_view)>& visit) const;

 private:
  struct Code;
  std::shared_ptr<const Code> code_;
};

}  // namespace lockstep::bpe
