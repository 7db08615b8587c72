#include "grammar/grammar_compiler.h"

#include <algorithm>
#include <cctype>
#include <condition_variable>
#include <exception>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include <xgrammar/compiler.h>

#include "base/error.h"
#include "grammar/distinct_items.h"
#include "grammar/limits.h"
#include "grammar/matcher_state.h"
#include "grammar/translation.h"

namespace lockstep {
namespace {

using grammar::CompiledConstraint;

// The JSON parser's errors are clauses, so this makes a sentence of a message.
std::string AsSentence(std::string text) {
  text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text.ends_with('.') ? text : text + '.';
}

std::string CacheKey(const Constraint& constraint) {
  std::string key = fmt::format("{} {:d} {:d}", ToIndex(constraint.kind), constraint.any_whitespace,
                                constraint.closes_objects);
  std::size_t bytes = 0;
  const auto append = [&](const std::string& part) {
    bytes += std::max<std::size_t>(part.size(), 1);
    if (bytes > grammar::kMaxConstraintBytes) {
      throw Error("It is over {} bytes long.", grammar::kMaxConstraintBytes);
    }
    key.append(fmt::format(" {}:", part.size())).append(part);
  };
  append(constraint.whitespace_pattern);
  append(constraint.text);
  std::ranges::for_each(constraint.choices, append);
  return key;
}

// The library opens a message with the time and a line of its source.
std::string_view WithoutSourcePlace(std::string_view message) {
  const std::size_t text = message.find(": ", message.find(".cc:"));
  if (text != std::string_view::npos) message.remove_prefix(text + 2);
  return message.substr(0, message.find('\n'));
}

}  // namespace

// The vocabulary as the library wants it, made when it is first needed.
class GrammarCompiler::TokenIndex {
 public:
  TokenIndex(const Tokenizer& tokenizer, int head_size)
      : tokenizer_(tokenizer), head_size_(head_size) {}

  const Tokenizer& tokenizer() const { return tokenizer_; }
  int head_size() const { return head_size_; }

  const xgrammar::TokenizerInfo& Get() {
    const std::lock_guard lock(mutex_);
    if (!info_) {
      const Vocabulary& vocabulary = tokenizer_.vocabulary();
      std::vector<std::string> bytes(std::min(vocabulary.size(), head_size_));
      for (int index = 0; index < Count(bytes); ++index) {
        if (!vocabulary.IsSpecial(TokenId{index})) bytes[index] = vocabulary.Bytes(TokenId{index});
      }
      info_.emplace(bytes, xgrammar::VocabType::RAW, head_size_, std::vector<std::int32_t>());
    }
    return *info_;
  }

 private:
  const Tokenizer& tokenizer_;
  const int head_size_;
  std::mutex mutex_;
  std::optional<xgrammar::TokenizerInfo> info_;
};

// Each compile has a thread of its own, so that a request can stop waiting for it. Requests for the
// same constraint wait for the same compile.
class GrammarCompiler::Cache {
 public:
  Cache(std::shared_ptr<TokenIndex> tokens, GrammarCompilerOptions options, MemoryLender lend = {})
      : tokens_(std::move(tokens)), options_(options), lend_(std::move(lend)) {}

  std::unique_ptr<Cache> ForOneOf(int clients, MemoryLender lend) const {
    constexpr std::size_t kLeastBytes = 2 << 20;  // Enough for ordinary schemas.
    GrammarCompilerOptions part = options_;
    part.cache_bytes = std::max(part.cache_bytes / clients, kLeastBytes);
    part.mask_bytes = std::max(part.mask_bytes / clients, kLeastBytes);
    part.max_compiles = CeilDiv(part.max_compiles, clients);
    return std::make_unique<Cache>(tokens_, part, std::move(lend));
  }

  ~Cache() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return compiles_ == 0; });
  }

  std::shared_ptr<const CompiledConstraint> Get(const Constraint& constraint) {
    std::string key = CacheKey(constraint);
    const auto deadline = std::chrono::steady_clock::now() + options_.timeout;
    std::unique_lock lock(mutex_);
    if (!changed_.wait_until(lock, deadline, [&] {
          return index_.contains(key) || compiles_ < options_.max_compiles;
        })) {
      throw Error("Other constraints have kept the compiler busy for {} s. Try again.",
                  options_.timeout.count());
    }

    if (const auto known = index_.find(key); known != index_.end()) {
      recent_.splice(recent_.begin(), recent_, known->second);
    } else {
      auto added = std::make_shared<Entry>(Entry{.key = std::move(key)});
      std::thread([this, added, constraint] { Fill(*added, constraint); }).detach();
      ++compiles_;
      recent_.push_front(added);
      index_[added->key] = recent_.begin();
    }
    const std::shared_ptr<const Entry> entry = recent_.front();
    if (!changed_.wait_until(lock, deadline, [&] { return entry->done; })) {
      throw Error("It takes over {} s to compile. Make it smaller.", options_.timeout.count());
    }
    if (entry->compiled == nullptr) throw Error("{}", entry->error);
    return entry->compiled;
  }

  // Returns a pointer to `compiled` that keeps its memory counted until no such pointer is left.
  std::shared_ptr<const CompiledConstraint> Lend(
      std::shared_ptr<const CompiledConstraint> compiled) {
    if (!lend_) return compiled;
    const std::lock_guard lock(loans_mutex_);
    std::shared_ptr<const void> loan = compiled->loan.lock();
    if (!loan) {
      using Loan =
          std::pair<std::shared_ptr<const CompiledConstraint>, std::shared_ptr<const void>>;
      loan = std::make_shared<const Loan>(compiled, lend_(compiled->grammar.MemorySizeBytes()));
      compiled->loan = loan;
    }
    return {loan, compiled.get()};
  }

 private:
  struct Entry {
    std::string key;
    bool done = false;
    std::shared_ptr<const CompiledConstraint> compiled;
    std::string error;
  };
  using Entries = std::list<std::shared_ptr<Entry>>;

  xgrammar::GrammarCompiler& Library() {
    const std::lock_guard lock(library_mutex_);
    if (!library_) {
      // With more threads the library aborts when memory runs out. It gives its cache of masks a
      // third of its limit.
      library_.emplace(tokens_->Get(), /*max_threads=*/1, /*cache_enabled=*/true,
                       static_cast<std::int64_t>(3 * options_.mask_bytes),
                       /*enable_dynamic_compilation=*/true);
    }
    return *library_;
  }

  std::shared_ptr<const CompiledConstraint> Compile(const Constraint& constraint) {
    const Tokenizer& tokenizer = tokens_->tokenizer();
    const int head_size = tokens_->head_size();
    grammar::Translation translation = grammar::Translate(constraint, tokenizer.vocabulary());
    std::erase_if(translation.markers, [&](TokenId token) { return ToIndex(token) >= head_size; });
    std::vector<TokenId> separating;
    if (translation.has_unique_arrays)
      separating = grammar::SeparatingTokens(tokenizer.vocabulary());
    try {
      const xgrammar::CompiledGrammar compiled = Library().CompileGrammar(translation.ebnf);
      return std::make_shared<const CompiledConstraint>(
          CompiledConstraint{tokenizer, head_size, options_.token_timeout, compiled,
                             xgrammar::GrammarMatcher(compiled), std::move(translation.markers),
                             translation.has_unique_arrays, std::move(separating)});
    } catch (const std::exception& error) {
      throw Error("{}", WithoutSourcePlace(error.what()));
    }
  }

  void Fill(Entry& entry, const Constraint& constraint) {
    std::shared_ptr<const CompiledConstraint> compiled;
    std::string error;
    try {
      compiled = Compile(constraint);
    } catch (const std::exception& failure) {
      error = failure.what();
    }
    std::unique_lock lock(mutex_);
    entry.compiled = std::move(compiled);
    entry.error = std::move(error);
    entry.done = true;
    if (entry.compiled == nullptr) Forget(entry);
    changed_.notify_all();

    Evict(lock);
    --compiles_;
    changed_.notify_all();
  }

  // A grammar grows as its masks are computed, so all are measured afresh, outside the lock.
  void Evict(std::unique_lock<std::mutex>& lock) {
    std::vector<std::shared_ptr<Entry>> entries(recent_.begin(), recent_.end());
    std::erase_if(entries, [](const std::shared_ptr<Entry>& entry) { return !entry->done; });
    lock.unlock();
    int kept = 0;
    for (std::size_t bytes = 0; kept < std::min(Count(entries), options_.cache_entries); ++kept) {
      bytes += entries[kept]->key.size() + entries[kept]->compiled->grammar.MemorySizeBytes();
      if (bytes > options_.cache_bytes) break;
    }
    lock.lock();
    for (int index = kept; index < Count(entries); ++index) Forget(*entries[index]);
  }

  // The caller shares ownership of `entry`.
  void Forget(const Entry& entry) {
    const auto known = index_.find(entry.key);
    if (known == index_.end() || known->second->get() != &entry) return;
    recent_.erase(known->second);
    index_.erase(known);
  }

  const std::shared_ptr<TokenIndex> tokens_;
  const GrammarCompilerOptions options_;

  const MemoryLender lend_;
  std::mutex loans_mutex_;

  std::mutex library_mutex_;
  std::optional<xgrammar::GrammarCompiler> library_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Entries recent_;  // The most recently used first.
  std::unordered_map<std::string_view, Entries::iterator> index_;
  int compiles_ = 0;
};

GrammarCompiler::GrammarCompiler(const Tokenizer& tokenizer, int head_size,
                                 GrammarCompilerOptions options)
    : cache_(std::make_unique<Cache>(std::make_shared<TokenIndex>(tokenizer, head_size), options)) {
}

GrammarCompiler::GrammarCompiler(std::unique_ptr<Cache> cache) : cache_(std::move(cache)) {}

std::unique_ptr<GrammarCompiler> GrammarCompiler::ForOneOf(int clients, MemoryLender lend) const {
  return std::unique_ptr<GrammarCompiler>(
      new GrammarCompiler(cache_->ForOneOf(clients, std::move(lend))));
}

GrammarCompiler::~GrammarCompiler() = default;

std::unique_ptr<GrammarState> GrammarCompiler::Start(const Constraint& constraint,
                                                     std::span<const TokenId> stop_tokens) const {
  std::shared_ptr<const CompiledConstraint> compiled;
  try {
    compiled = cache_->Get(constraint);
  } catch (const Error& error) {
    throw RequestError(constraint.field, "The constraint in `{}` cannot be enforced. {}",
                       constraint.field, AsSentence(error.what()));
  }
  return grammar::StartMatcher(cache_->Lend(std::move(compiled)), stop_tokens);
}

}  // namespace lockstep
