#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// Lockstep's engine in your own process. A request gets the bits that the server would give it.
//
// Code that compiles against this header goes on compiling. Structs may gain members at their end,
// so initialise them by name, and enums may gain values.
namespace lockstep::inline v1 {

using TokenIds = std::vector<std::int32_t>;

// Bad options, a model that cannot be loaded, or a request that failed. The message gives the cause
// and the remedy.
class LlmError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Each is the flag of `lockstep serve` with that name, and has its default if it is unset or empty.
struct LlmOptions {
  std::string tokenizer{};
  std::string dtype{};               // "bfloat16", "float16" or "float32".
  std::string quantization{};        // "int8", "int4" or "fp8", applied while loading.
  std::string speculative_config{};  // A JSON object.
  std::optional<int> threads{};
  std::optional<int> max_model_len{};
  std::optional<std::int64_t> kv_cache_memory_bytes{};
  std::optional<std::chrono::milliseconds> streaming_input_timeout{};
  std::string device{};    // "cpu", "cuda", or "auto", which takes a GPU if the machine has one.
  std::string numerics{};  // "native", or "portable", with which a GPU gives the CPU's bits.
};

// Each is the field of /v1/completions with that name, and has its default if it is unset.
struct GenerateOptions {
  std::optional<int> max_tokens{};  // But by default, as many as fit in the context.
  std::optional<float> temperature{};
  std::optional<float> top_p{};
  std::optional<std::int64_t> seed{};
  std::vector<std::string> stop{};
  bool logprobs = false;
  std::int64_t priority = 0;  // Lower values go first.
  // Any other fields that decide the output, as a JSON object: {"top_k": 20, "ignore_eos": true}.
  std::string extra_fields{};
};

struct ChatTurn {
  std::string role{};
  std::string content{};
};

enum class Ending {
  kStop,    // At a stop token or stop string; or, of a resumable request, at the end of its input.
  kLength,  // At max_tokens, or at the end of the context.
  kCancelled,
  kExpired,  // A resumable request got no input within streaming_input_timeout.
  kFailed,   // Stream::Wait throws the cause.
};

// What one step added to a reply.
struct Output {
  int segment = 0;  // Which chunk of a resumable request it answers.
  // Valid UTF-8. It lags behind `tokens` while a character or a stop string may be under way.
  std::string text{};
  TokenIds tokens{};
  std::vector<float> logprobs{};   // One for each token, if asked for.
  std::optional<Ending> ending{};  // In the last output of a reply, or of a segment.

  // Of the reply or segment so far. Only the first is the same in every run.
  int prompt_tokens = 0;
  int cached_tokens = 0;
  int accepted_draft_tokens = 0;
  int rejected_draft_tokens = 0;
};

enum class InputStatus {
  kQueued,
  kFull,    // Nothing was queued. Offer it again when a segment has ended.
  kClosed,  // The request is over, its input was ended, or it is not resumable.
};

// A request. Any thread may call it. One that has been moved from may only be assigned or
// destroyed.
class Stream {
 public:
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  // Cancels the request. Waits for its callback if that is running, and never calls it again.
  ~Stream();

  // Queues a chunk, which is answered once the segments before it have ended. Its segment equals a
  // fresh request whose prompt is the last one's, that one's tokens but the last, and `chunk`.
  // Without options it has those of Open; with options that lack a seed, that seed.
  // Throws LlmError for a bad chunk, and the request goes on.
  [[nodiscard]] InputStatus Append(std::span<const std::int32_t> chunk) const;
  [[nodiscard]] InputStatus Append(std::span<const std::int32_t> chunk,
                                   const GenerateOptions& options) const;

  // A resumable request ends once the chunks that are queued have been answered.
  void EndInput() const;

  // Ends the request after the step that is running.
  void Cancel() const;

  // Blocks until the request is over and its callback has had every output. Throws LlmError if it
  // failed, or what its callback threw. Not for use in a callback.
  Ending Wait() const;

  // The seed that was given, or drawn. It repeats the reply.
  std::int64_t seed() const;

 private:
  friend class Llm;
  class State;
  Stream(std::shared_ptr<State> state, bool owner);

  std::shared_ptr<State> state_;
  bool owner_;
};

// Called on the engine's thread, between steps: every request waits while it runs. It may submit,
// append and cancel, but not destroy the Llm. If it throws, its request is cancelled.
using OutputCallback = std::function<void(const Stream&, const Output&)>;

// A loaded model, and the engine that batches its requests. Any thread may call it. All methods
// throw LlmError for bad input.
class Llm {
 public:
  // `model` is a folder or a hub id. Downloads what is missing.
  explicit Llm(const std::string& model, const LlmOptions& options = {});
  Llm(Llm&& other) noexcept;
  Llm& operator=(Llm&& other) noexcept;
  // Cancels the requests that are open. Their streams stay valid.
  ~Llm();

  // `add_special_tokens` asks for those that go around a whole text, such as a BOS. Leave them out
  // of a chunk.
  TokenIds Tokenize(std::string_view text, bool add_special_tokens = true) const;
  std::string Detokenize(std::span<const std::int32_t> tokens) const;

  // The prompt for the assistant's next turn, by the model's chat template. Only a system or
  // developer turn can spell special tokens: in any other they stay text.
  TokenIds ApplyChatTemplate(std::span<const ChatTurn> turns) const;

  // Starts a request, and returns without waiting for it.
  [[nodiscard]] Stream Submit(std::span<const std::int32_t> prompt, const GenerateOptions& options,
                              OutputCallback callback) const;

  // Likewise a resumable request, which stays open for Stream::Append.
  [[nodiscard]] Stream Open(std::span<const std::int32_t> prompt, const GenerateOptions& options,
                            OutputCallback callback) const;

  int max_model_len() const;
  // Changes whenever the same request and seed may give other bits.
  std::string system_fingerprint() const;

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace lockstep::inline v1
