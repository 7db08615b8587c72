#include "checkpoint/hub/http.h"

#include <array>
#include <cctype>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <new>
#include <utility>

#include <curl/curl.h>

#include "base/log.h"

namespace lockstep::hub {
namespace {

constexpr long kStalledBytesPerSecond = 256;
constexpr std::size_t kMaxOverheadBytes = 4 << 20;

// The state of one request, which libcurl's callbacks share.
struct Transfer {
  void OnHeader(std::string_view line) {
    CountOverhead(line);
    if (line.starts_with("HTTP/")) {  // A proxy's answer or a 1xx may have come first.
      response = {.status = std::atoi(std::string(line.substr(line.find(' ') + 1)).c_str())};
    } else if (const std::size_t colon = line.find(':'); colon != line.npos) {
      std::string name(line.substr(0, colon));
      for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
      response.headers[name] = Trim(line.substr(colon + 1));
    }
  }

  void OnBody(std::string_view part) {
    if (response.status / 100 == 2 && *sink) {
      (*sink)(response, part);
    } else {
      CountOverhead(part);
    }
  }

  void CountOverhead(std::string_view bytes) {
    overhead += bytes.size();
    if (overhead > kMaxOverheadBytes) {
      throw ConfigError("The hub's answer has no end. Check HF_ENDPOINT and any proxy.");
    }
  }

  const BodySink* sink;
  HttpResponse response;
  std::size_t overhead = 0;  // Headers, and bodies that nobody reads.
  std::exception_ptr failure;
};

// An exception must not unwind through C.
template <void (Transfer::*kHandler)(std::string_view)>
std::size_t Callback(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  auto* transfer = static_cast<Transfer*>(context);
  try {
    (transfer->*kHandler)({data, size});
    return size;
  } catch (...) {
    transfer->failure = std::current_exception();
    return 0;
  }
}

// libcurl calls this at least once a second, even while the server is silent.
int AbortIfStopped(void* token, curl_off_t /*expected*/, curl_off_t /*received*/,
                   curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  return static_cast<const std::stop_token*>(token)->stop_requested() ? 1 : 0;
}

// Up to the path, which begins with the third slash.
std::string_view OriginOf(std::string_view url) {
  return url.substr(0, url.find('/', url.find("//") + 2));
}

[[noreturn]] void ThrowFailure(CURLcode code, std::string_view url, const char* detail) {
  const std::string cause = fmt::format("The connection to {} failed: {}.", HostOf(url),
                                        *detail != 0 ? detail : curl_easy_strerror(code));
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    throw ConfigError("{} Set SSL_CERT_FILE to a bundle that has the server's authority.", cause);
  }
  if (code == CURLE_URL_MALFORMAT) throw ConfigError("{} Check HF_ENDPOINT.", cause);
  throw TransientError("{} Check the network, HF_ENDPOINT and any proxy, and start again.", cause);
}

CURL* NewHandle() {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* curl = initialised == CURLE_OK ? curl_easy_init() : nullptr;
  if (!curl) throw std::bad_alloc();
  return curl;
}

}  // namespace

std::string HttpResponse::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Http::Http(const Settings& settings)
    : settings_(&settings), curl_(NewHandle(), curl_easy_cleanup) {}

HttpResponse Http::Head(const std::string& url, std::chrono::seconds timeout) {
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, static_cast<long>(timeout.count()));
  return Perform(url, nullptr);
}

HttpResponse Http::Get(const std::string& url, std::int64_t offset, std::optional<std::int64_t> end,
                       const BodySink& sink) {
  CURL* curl = curl_.get();
  const std::string range = fmt::format("{}-{}", offset, end ? std::to_string(*end - 1) : "");
  if (offset > 0 || end) curl_easy_setopt(curl, CURLOPT_RANGE, range.c_str());
  const long patience = settings_->stall_timeout.count();
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, patience);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, patience);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, kStalledBytesPerSecond);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
  return Perform(url, sink);
}

HttpResponse Http::Perform(const std::string& url, const BodySink& sink) {
  if (!url.starts_with("https://") && !url.starts_with("http://")) {
    throw ConfigError(
        "The hub redirects to something that is not a web address. Check HF_ENDPOINT.");
  }
  // A compressed answer would have another length and another etag.
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Accept-Encoding: identity"), curl_slist_free_all);
  if (!headers) throw std::bad_alloc();
  if (settings_->token && OriginOf(url) == OriginOf(settings_->endpoint)) {
    curl_slist_append(headers.get(), ("Authorization: Bearer " + *settings_->token).c_str());
  }

  CURL* curl = curl_.get();
  Transfer transfer{.sink = &sink};
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "lockstep");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Callback<&Transfer::OnHeader>);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Callback<&Transfer::OnBody>);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // Or a silent name server outlasts the timeout.
#endif
  if (settings_->quiet) {
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &AbortIfStopped);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &*settings_->quiet);
  }
  if (settings_->ca_bundle) curl_easy_setopt(curl, CURLOPT_CAINFO, settings_->ca_bundle->c_str());
  const CURLcode code = curl_easy_perform(curl);

  char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect) transfer.response.redirect = redirect;
  curl_easy_reset(curl);  // The handle outlives what the options point to.

  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK) ThrowFailure(code, url, detail.data());
  return std::move(transfer.response);
}

std::string HostOf(std::string_view url) {
  const std::string_view origin = OriginOf(url.substr(0, url.find('?')));
  return EscapeControls(origin.substr(origin.find_last_of("/@") + 1));
}

std::string EscapeUrl(std::string_view text, std::string_view keep) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = (byte < 0x80 && std::isalnum(byte)) || c == '-' || c == '.' || c == '_' ||
                       c == '~' || keep.find(c) != keep.npos;
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace lockstep::hub
