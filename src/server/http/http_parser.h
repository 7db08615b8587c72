#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/http/http.h"

namespace lockstep {

inline constexpr std::size_t kMaxHeadBytes = 32 << 10;
inline constexpr std::size_t kMaxBodyBytes = 16 << 20;

struct ParsedRequest {
  HttpRequest request;
  std::string target;
  bool http10 = false;
  bool keep_alive = false;
  bool expects_continue = false;
};

// Reads one request as its bytes arrive. Its memory follows what has arrived, not what the request
// announces.
class HttpParser {
 public:
  struct Fault {
    int status = 0;
    std::string message;
  };

  HttpParser();
  ~HttpParser();

  // Removes from the front of `input` what it can use. After a fault, the parser is spent.
  std::optional<Fault> Consume(std::string& input);

  bool has_head() const;
  bool done() const;
  ParsedRequest& parsed();  // So far.
  // About how much memory the line and the headers take. Many short headers take more than 32 KiB.
  std::size_t head_memory() const;

 private:
  class Reader;
  std::unique_ptr<Reader> reader_;
  std::size_t head_bytes_ = 0;
};

// "Not Found".
std::string_view ReasonPhrase(int status);

}  // namespace lockstep
