// The target for the framing of requests.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "base/check.h"
#include "fuzz/targets.h"
#include "server/http/http_parser.h"

namespace lockstep::fuzz {
namespace {

// A whole request, and the bytes that belong to the next.
using Framed = std::tuple<std::string, std::string, HttpHeaders, std::string, bool, std::string>;

std::optional<Framed> FrameInPieces(std::string_view bytes, std::size_t piece) {
  HttpParser parser;
  std::string input;
  while (!bytes.empty() && !parser.done()) {
    const std::string_view arrived = bytes.substr(0, piece);
    bytes.remove_prefix(arrived.size());
    if (parser.Consume(input.append(arrived))) return std::nullopt;
  }
  if (!parser.done()) return std::nullopt;
  const ParsedRequest& parsed = parser.parsed();
  const HttpRequest& request = parsed.request;
  return Framed(request.method, request.path, request.headers, request.body, parsed.keep_alive,
                input.append(bytes));
}

}  // namespace

bool Http(std::string_view input) {
  const std::optional<Framed> whole = FrameInPieces(input, input.size());
  for (const std::size_t piece : {std::size_t{1}, 2 + input.size() % 23}) {
    CHECK(FrameInPieces(input, piece) == whole, "pieces of {} bytes give another request", piece);
  }
  return whole.has_value();
}

Seeds HttpSeeds() {
  return {
      "\r\nGET http://host/v1/models?a=b HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\nGET",
      "POST /a HTTP/1.0\r\nContent-Length: 2\r\nConnection: keep-alive\r\n\r\n{}\r\n",
      ("POST /a HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n"
       "1;a=\"b\"\r\n{\r\n01\r\n}\r\n0\r\nTrailer: a\r\n\r\n"),
      "POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
      "POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n0\r\n\r\n0\r\n\r\n",
  };
}

}  // namespace lockstep::fuzz
