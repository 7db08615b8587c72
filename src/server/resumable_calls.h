#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "protocol/api_context.h"
#include "protocol/openai/streaming_input.h"
#include "protocol/requests/field.h"
#include "server/admission.h"
#include "server/call_services.h"
#include "server/caller.h"
#include "server/compilers.h"

namespace lockstep {

// The resumable requests that are open, by their client and the secret in their Location. Any
// thread.
//
// Open and Append are answers, as Caller::Attempt takes them.
class ResumableCalls {
 public:
  // Borrows all three. The compilers and the writers must stop
  // before this is destroyed.
  ResumableCalls(const CallServices& services, const Admission& admission, Compilers& compilers);

  // POST /v1/completions with `resumable`. The head of the stream goes out at once. Borrows the
  // context.
  void Open(const Field& body, std::int64_t cache_epoch, const Caller& caller,
            const ApiContext& context);

  // POST /v1/completions/{secret}/input.
  void Append(const std::string& secret, const Field& body, const Caller& caller);

  // No more input can arrive, so each request ends after the chunks that it has.
  void Drain();

 private:
  class Call;
  using Key = std::pair<ClientId, std::string>;

  void Remember(const Key& key, const std::shared_ptr<Call>& call);
  void Forget(const Key& key);

  CallServices services_;
  const Admission& admission_;
  Compilers& compilers_;

  std::mutex mutex_;
  std::map<Key, std::shared_ptr<Call>> calls_;
  bool draining_ = false;
};

}  // namespace lockstep
