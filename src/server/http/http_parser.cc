// The only source that includes Beast, which is slow to compile.

#include "server/http/http_parser.h"

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <new>
#include <utility>

#include <fmt/core.h>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

namespace lockstep {

namespace http = boost::beast::http;
using boost::beast::error_code;
using Piece = boost::beast::string_view;

namespace {

// A client that takes the server for a proxy writes "http://host/path".
Piece WithoutAuthority(Piece target) {
  if (!target.starts_with("http://") && !target.starts_with("https://")) return target;
  const std::size_t path = target.find_first_of("/?", target.find("//") + 2);
  return path == Piece::npos || target[path] == '?' ? Piece("/") : target.substr(path);
}

// When Beast resumes at a last chunk, it asserts that the chunk has at least five bytes. No chunked
// body can end with fewer, so a shorter start of one is held back until more arrives.
bool IsPartOfLastChunk(std::string_view rest) {
  return rest.size() < 5 && rest.starts_with("0\r\n");
}

}  // namespace

class HttpParser::Reader final : public http::basic_parser<true> {
 public:
  Reader() {
    header_limit(kMaxHeadBytes);
    body_limit(kMaxBodyBytes);
  }

  ParsedRequest parsed;

 private:
  void on_request_impl(http::verb /*verb*/, Piece method, Piece target, int version,
                       error_code& /*error*/) override {
    target = WithoutAuthority(target);
    parsed.request.method = method;
    const std::size_t mark = target.find('?');
    parsed.request.path = target.substr(0, mark);
    if (mark != Piece::npos) parsed.request.query = target.substr(mark + 1);
    parsed.target = target;
    parsed.http10 = version < 11;
  }

  void on_field_impl(http::field field, Piece name, Piece value, error_code& error) override {
    if (is_header_done()) return;  // A trailer.
    // Beast passes over other codings, and would take the body for the next request.
    if (field == http::field::transfer_encoding &&
        (parsed.http10 || !boost::beast::iequals(value, "chunked"))) {
      error = http::error::bad_transfer_encoding;
    }
    if (field == http::field::expect) {
      parsed.expects_continue = !parsed.http10 && boost::beast::iequals(value, "100-continue");
    }
    std::string lower = name;
    for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    parsed.request.headers.emplace_back(std::move(lower), value);
  }

  void on_header_impl(error_code& /*error*/) override { parsed.keep_alive = keep_alive(); }

  std::size_t on_body_impl(Piece body, error_code& /*error*/) override {
    parsed.request.body.append(body.data(), body.size());
    return body.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t /*left*/, Piece body, error_code& error) override {
    return on_body_impl(body, error);
  }

  void on_response_impl(int /*status*/, Piece /*reason*/, int /*version*/,
                        error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>& /*length*/,
                         error_code& /*error*/) override {}
  void on_chunk_header_impl(std::uint64_t /*size*/, Piece /*extensions*/,
                            error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}
};

HttpParser::HttpParser() : reader_(std::make_unique<Reader>()) {}

HttpParser::~HttpParser() = default;

std::optional<HttpParser::Fault> HttpParser::Consume(std::string& input) try {
  // Some clients end a body with a line break that its length does not count. Beast refuses that.
  std::size_t used = 0;
  if (!reader_->got_some()) {
    used = std::min(input.find_first_not_of("\r\n"), input.size());
    head_bytes_ += used;
  }
  error_code error;
  while (used < input.size() && !done() && !error) {
    const bool in_head = !has_head();
    if (!in_head && reader_->chunked() && IsPartOfLastChunk(std::string_view(input).substr(used))) {
      break;
    }
    const std::size_t taken = reader_->put(boost::asio::buffer(input) + used, error);
    used += taken;
    if (in_head) head_bytes_ += taken;  // Beast's own count depends on how the bytes arrive.
  }
  input.erase(0, used);

  const bool wants_more = error == http::error::need_more;
  if (error == http::error::header_limit || head_bytes_ > kMaxHeadBytes ||
      (wants_more && input.size() > kMaxHeadBytes)) {
    return Fault{431, fmt::format("The headers are over {} bytes.", kMaxHeadBytes)};
  }
  if (error == http::error::body_limit) {
    return Fault{413, fmt::format("The body is over {} bytes.", kMaxBodyBytes)};
  }
  if (!error || wants_more) return std::nullopt;
  return Fault{400, fmt::format("This is not valid HTTP: {}.", error.message())};
} catch (const std::bad_alloc&) {
  return Fault{500, "There was no memory for this request. Try again, or send a smaller one."};
}

bool HttpParser::has_head() const { return reader_->is_header_done(); }

bool HttpParser::done() const { return reader_->is_done(); }

std::size_t HttpParser::head_memory() const {
  const ParsedRequest& parsed = reader_->parsed;
  return head_bytes_ + parsed.request.path.size() + parsed.request.query.size() +
         parsed.request.headers.capacity() * sizeof(HttpHeaders::value_type);
}

ParsedRequest& HttpParser::parsed() { return reader_->parsed; }

std::string_view ReasonPhrase(int status) {
  return http::obsolete_reason(http::int_to_status(status));
}

}  // namespace lockstep
