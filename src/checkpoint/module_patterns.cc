#include "checkpoint/module_patterns.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <new>

#include "base/error.h"

namespace lockstep {
namespace {

std::string WithoutTower(std::string name) {
  constexpr std::string_view kTower = "language_model.";
  if (const std::size_t at = name.find(kTower); at != std::string::npos) {
    name.erase(at, kTower.size());
  }
  return name;
}

// With a dot at each end, every part of a name lies between two dots.
std::string Dotted(std::string_view name) {
  return WithoutTower(fmt::format("{}{}{}", name.starts_with('.') ? "" : ".", name,
                                  name.ends_with('.') ? "" : "."));
}

bool AppearInOrder(const std::vector<std::string>& pieces, std::string_view text) {
  for (const std::string& piece : pieces) {
    const std::size_t at = text.find(piece);
    if (at == std::string_view::npos) return false;
    text.remove_prefix(at + piece.size());
  }
  return true;
}

PCRE2_SPTR Units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

class ModulePatterns::Regex {
 public:
  explicit Regex(std::string_view pattern) : pattern_(pattern) {
    const std::string limited = fmt::format("(*LIMIT_MATCH=100000)(?:{})", pattern);
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(
        pcre2_compile(Units(limited), limited.size(), PCRE2_ANCHORED, &error, &offset, nullptr));
    if (!code_) Refuse("is not a valid regular expression");
  }

  bool Matches(std::string_view text) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    if (!data) throw std::bad_alloc();
    const int result =
        pcre2_match(code_.get(), Units(text), text.size(), 0, 0, data.get(), nullptr);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) Refuse("takes too long to match");
    return result >= 0;
  }

 private:
  [[noreturn]] void Refuse(std::string_view complaint) const {
    throw ConfigError("The pattern {:.200} in the quantisation config {}. Correct it there.",
                      pattern_, complaint);
  }

  std::string pattern_;
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
};

void ModulePatterns::Add(std::string_view pattern) {
  if (pattern.starts_with("re:")) {
    regexes_.push_back(std::make_shared<Regex>(pattern.substr(3)));
    return;
  }
  std::vector<std::string>& pieces = globs_.emplace_back(1);
  for (const char character : Dotted(pattern)) {
    if (character != '*') {
      pieces.back() += character;
    } else if (!pieces.back().empty()) {
      pieces.emplace_back();
    }
  }
}

bool ModulePatterns::Matches(std::string_view module) const {
  const std::string dotted = Dotted(module);
  const auto glob_matches = [&](const auto& pieces) { return AppearInOrder(pieces, dotted); };
  const auto regex_matches = [&](const auto& regex) {
    return regex->Matches(module) || regex->Matches(WithoutTower(std::string(module)));
  };
  return std::ranges::any_of(globs_, glob_matches) || std::ranges::any_of(regexes_, regex_matches);
}

}  // namespace lockstep
