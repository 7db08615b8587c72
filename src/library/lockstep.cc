#include "lockstep/lockstep.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <utility>

#include "base/error.h"
#include "engine/engine.h"
#include "library/options.h"
#include "service/service.h"

namespace lockstep::inline v1 {
namespace {

thread_local bool in_callback = false;

// A user's program cannot name the internal exceptions.
template <typename Work>
auto WithPublicErrors(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw LlmError(error.what());
  }
}

Ending ToEnding(FinishReason reason) {
  if (reason == FinishReason::kStop || reason == FinishReason::kRepetition) return Ending::kStop;
  if (reason == FinishReason::kLength) return Ending::kLength;
  return reason == FinishReason::kAbort ? Ending::kCancelled : Ending::kFailed;
}

Ending ToEnding(CloseReason closure) {
  if (closure == CloseReason::kComplete) return Ending::kStop;
  if (closure == CloseReason::kLength) return Ending::kLength;
  if (closure == CloseReason::kExpired) return Ending::kExpired;
  return closure == CloseReason::kAbort ? Ending::kCancelled : Ending::kFailed;
}

Output ToOutput(Update update, int segment) {
  Output output{.segment = segment,
                .text = std::move(update.text),
                .prompt_tokens = update.usage.prompt_tokens,
                .cached_tokens = update.usage.cached_tokens,
                .accepted_draft_tokens = update.usage.accepted_draft_tokens,
                .rejected_draft_tokens = update.usage.rejected_draft_tokens};
  for (const TokenRecord& record : update.tokens) {
    output.tokens.push_back(ToIndex(record.token));
    if (record.scores) output.logprobs.push_back(record.scores->logprob);
  }
  if (update.finish) output.ending = ToEnding(update.finish->reason);
  return output;
}

// A stream's way to its engine, which it may outlive.
class EngineLink {
 public:
  EngineLink(Engine& engine, const ApiContext& context) : engine_(&engine), context_(&context) {}

  // After Cut it does nothing, and returns false.
  template <typename Work>
  bool Use(const Work& work) {
    const std::shared_lock lock(mutex_);
    if (engine_ == nullptr) return false;
    work(*engine_, *context_);
    return true;
  }

  void Cut() {
    const std::lock_guard lock(mutex_);
    engine_ = nullptr;
  }

 private:
  std::shared_mutex mutex_;
  Engine* engine_;
  const ApiContext* context_;
};

}  // namespace

class Stream::State : public std::enable_shared_from_this<State> {
 public:
  State(std::shared_ptr<EngineLink> link, GenerateOptions options, OutputCallback callback)
      : link_(std::move(link)), options_(std::move(options)), callback_(std::move(callback)) {}

  const GenerateOptions& options() const { return options_; }
  std::int64_t seed() const { return seed_; }

  void Start(std::span<const std::int32_t> prompt, bool resumable) {
    const auto self = shared_from_this();
    const auto hear = [self](Update update) { self->Hear(std::move(update)); };
    const auto close = [self](CloseReason closure) { self->End(ToEnding(closure)); };
    resumable_ = resumable;
    const std::lock_guard lock(callback_mutex_);  // The callback may need the id at once.
    const bool started = link_->Use([&](Engine& engine, const ApiContext& context) {
      Request request = ToRequest(prompt, options_, context);
      seed_ = static_cast<std::int64_t>(request.sampling.seed);
      id_ = resumable ? engine.Open(std::move(request), hear, close)
                      : engine.Submit(std::move(request), hear);
    });
    if (!started) End(Ending::kCancelled);
  }

  InputStatus Append(std::span<const std::int32_t> chunk, const GenerateOptions& options) {
    AppendResult result = AppendResult::kEnded;
    link_->Use([&](Engine& engine, const ApiContext& context) {
      result = engine.Append(id_, ToChunk(chunk, options, seed_, context));
    });
    if (result == AppendResult::kQueued) return InputStatus::kQueued;
    return result == AppendResult::kFull ? InputStatus::kFull : InputStatus::kClosed;
  }

  void EndInput() {
    link_->Use([this](Engine& engine, const ApiContext& /*context*/) { engine.EndInput(id_); });
  }

  void Cancel() {
    link_->Use([this](Engine& engine, const ApiContext& /*context*/) { engine.Cancel(id_); });
  }

  void Abandon() {
    {
      const std::lock_guard lock(callback_mutex_);
      muted_ = true;
    }
    Cancel();
  }

  Ending Wait() {
    if (in_callback) throw LlmError("Wait would block the engine: call it outside the callback.");
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [this] { return ending_.has_value(); });
    if (failure_) std::rethrow_exception(failure_);
    return *ending_;
  }

 private:
  void Hear(Update update) {
    if (update.finish && update.finish->reason == FinishReason::kError) {
      failure_ = std::make_exception_ptr(LlmError(update.finish->error));
    }
    const Output output = ToOutput(std::move(update), segment_);
    Deliver(output);
    if (!output.ending) return;
    ++segment_;
    if (!resumable_) End(*output.ending);
  }

  void Deliver(const Output& output) {
    const std::lock_guard lock(callback_mutex_);
    if (muted_ || !callback_) return;
    in_callback = true;
    try {
      callback_(Stream(shared_from_this(), /*owner=*/false), output);
    } catch (...) {
      failure_ = std::current_exception();
      Abandon();
    }
    in_callback = false;
  }

  void End(Ending ending) {
    callback_ = nullptr;  // It may hold the stream, which holds this.
    const std::lock_guard lock(mutex_);
    ending_ = ending;
    ended_.notify_all();
  }

  const std::shared_ptr<EngineLink> link_;
  const GenerateOptions options_;
  // Set by Start.
  bool resumable_ = false;
  std::int64_t seed_ = 0;
  RequestId id_{};

  // The engine's thread's, until the end.
  OutputCallback callback_;
  int segment_ = 0;
  std::exception_ptr failure_;

  // Recursive, as a callback may destroy its own stream. It is taken before the link's mutex.
  std::recursive_mutex callback_mutex_;
  bool muted_ = false;

  std::mutex mutex_;
  std::condition_variable ended_;
  std::optional<Ending> ending_;
};

Stream::Stream(std::shared_ptr<State> state, bool owner)
    : state_(std::move(state)), owner_(owner) {}

Stream::Stream(Stream&& other) noexcept = default;

Stream& Stream::operator=(Stream&& other) noexcept {
  Stream taken(std::move(other));
  std::swap(state_, taken.state_);
  return *this;
}

Stream::~Stream() {
  if (state_ && owner_) state_->Abandon();
}

InputStatus Stream::Append(std::span<const std::int32_t> chunk) const {
  return Append(chunk, state_->options());
}

InputStatus Stream::Append(std::span<const std::int32_t> chunk,
                           const GenerateOptions& options) const {
  return WithPublicErrors([&] { return state_->Append(chunk, options); });
}

void Stream::EndInput() const { state_->EndInput(); }
void Stream::Cancel() const { state_->Cancel(); }
Ending Stream::Wait() const { return state_->Wait(); }
std::int64_t Stream::seed() const { return state_->seed(); }

class Llm::Parts {
 public:
  explicit Parts(const ServiceOptions& options)
      : service_(options),
        context_(service_.context()),
        engine_(std::in_place, *service_.model().executor, context_.vocabulary,
                service_.engine_options()),
        link_(std::make_shared<EngineLink>(*engine_, context_)) {}

  // The callbacks of the requests that this cancels may use the Llm, so it must still be whole.
  void Stop() {
    link_->Cut();
    engine_.reset();
  }

  const ApiContext& context() const { return context_; }

  Stream Start(std::span<const std::int32_t> prompt, const GenerateOptions& options,
               OutputCallback callback, bool resumable) const {
    auto state = std::make_shared<Stream::State>(link_, options, std::move(callback));
    WithPublicErrors([&] { state->Start(prompt, resumable); });
    return {std::move(state), /*owner=*/true};
  }

 private:
  const Service service_;
  const ApiContext context_;
  std::optional<Engine> engine_;
  const std::shared_ptr<EngineLink> link_;
};

Llm::Llm(const std::string& model, const LlmOptions& options)
    : parts_(WithPublicErrors(
          [&] { return std::make_unique<Parts>(ToServiceOptions(model, options)); })) {}

Llm::Llm(Llm&& other) noexcept = default;

Llm& Llm::operator=(Llm&& other) noexcept {
  std::unique_ptr<Parts> taken = std::move(other.parts_);
  if (parts_) parts_->Stop();
  parts_ = std::move(taken);
  return *this;
}

Llm::~Llm() {
  if (parts_) parts_->Stop();
}

TokenIds Llm::Tokenize(std::string_view text, bool add_special_tokens) const {
  return WithPublicErrors([&] {
    return ToIds(parts_->context().tokenizer().EncodeRawPrompt(text, add_special_tokens));
  });
}

std::string Llm::Detokenize(std::span<const std::int32_t> tokens) const {
  return WithPublicErrors([&] {
    const ApiContext& context = parts_->context();
    const std::vector<TokenId> known = ToTokens(tokens);
    const int size = std::max(context.limits.vocab_size, context.vocabulary.size());
    for (const TokenId token : known) ValidateToken(token, size, "tokens");
    return context.tokenizer().Decode(known, /*skip_special_tokens=*/false);
  });
}

TokenIds Llm::ApplyChatTemplate(std::span<const ChatTurn> turns) const {
  return WithPublicErrors([&] {
    const ApiContext& context = parts_->context();
    const PromptText prompt = RenderChat(turns, context);
    return ToIds(context.tokenizer().Encode(prompt, /*add_special_tokens=*/false));
  });
}

Stream Llm::Submit(std::span<const std::int32_t> prompt, const GenerateOptions& options,
                   OutputCallback callback) const {
  return parts_->Start(prompt, options, std::move(callback), /*resumable=*/false);
}

Stream Llm::Open(std::span<const std::int32_t> prompt, const GenerateOptions& options,
                 OutputCallback callback) const {
  return parts_->Start(prompt, options, std::move(callback), /*resumable=*/true);
}

int Llm::max_model_len() const { return parts_->context().limits.max_model_len; }
std::string Llm::system_fingerprint() const { return parts_->context().fingerprint; }

}  // namespace lockstep::inline v1
