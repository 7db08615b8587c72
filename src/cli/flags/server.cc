#include <algorithm>
#include <string_view>

#include "base/json.h"
#include "base/lines.h"
#include "base/log.h"
#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"

namespace lockstep {
namespace {

// A key from a file brings its line end and byte-order mark along, which no header could match.
std::string ReadKey(std::string_view key) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (key.starts_with(kByteOrderMark)) key.remove_prefix(kByteOrderMark.size());
  key = Trimmed(key);
  if (EscapeControls(key) != key) {
    throw Error("a key has several lines, or is not UTF-8. Give each key as a value of its own.");
  }
  return ReadNames({std::string(key)}).front();
}

std::string ReadRootPath(std::string path) {
  if (std::ranges::any_of(path, [](unsigned char c) { return c <= ' ' || c > '~' || c == '?'; })) {
    throw Error("\"{}\" is not the path of a URL, such as /llm.", path);
  }
  path.erase(path.find_last_not_of('/') + 1);
  return path.empty() || path.starts_with('/') ? path : "/" + path;
}

std::vector<std::string> ReadList(Text text) {
  const Json list = text.find('[') == std::string::npos ? Json() : ParseJson(text);
  if (!list.is_array() || !std::ranges::all_of(list, &Json::is_string)) {
    throw Error(R"(the value must be a JSON list of strings, such as '["*"]'.)");
  }
  auto entries = list.get<std::vector<std::string>>();
  if (std::ranges::any_of(entries, [](Text entry) { return Trimmed(entry).empty(); })) {
    throw Error("an entry of the list is blank.");
  }
  return entries;
}

void AddLimitFlags(FlagSet& flags, HttpOptions& http, BacklogOptions& backlog) {
  flags.Value("--max-connections", "N",
              "Beyond these, a client gets a 503 (default: 16384; 2048 with TLS)",
              [&](Text text) { http.max_connections = ReadInt(text, 1); });
  flags.Value("--max-num-queued-reqs", "N", "Likewise, of unfinished requests (default: 16384)",
              [&](Text text) { backlog.max_requests = ReadInt(text, 1); });
  flags.Value("--max-num-queued-tokens", "SIZE",
              "Likewise, of prompts without a first token (default: no limit)",
              [&](Text text) { backlog.max_tokens = ReadSize(text, std::int64_t{1} << 50); });
  flags.Value("--request-memory-bytes", "SIZE",
              "For requests and unsent replies (default: 256M or more)",
              [&](Text text) { backlog.max_bytes = ReadSize(text, std::int64_t{1} << 50); });
  flags.Value("--idle-timeout", "SECONDS", "For a client that sends or reads nothing (default: 75)",
              [&](Text text) { http.idle_timeout = ReadSeconds(text, 0.1); });
  flags.Value("--sse-keep-alive-interval", "SECONDS",
              "A stream that is silent so long gets a comment (default: 0, never)", [&](Text text) {
                const Seconds interval = ReadSeconds(text, 0);
                if (interval > Seconds(0)) http.event_interval = ReadSeconds(text, 0.01);
              });
  flags.Value("--shutdown-timeout", "SECONDS", "For replies to finish after SIGTERM (default: 0)",
              [&](Text text) { http.shutdown_timeout = ReadSeconds(text, 0); });
  flags.Value("--stall-timeout", "SECONDS",
              "A longer step fails /health, and later restarts the workers (default: 600)",
              [&](Text text) { backlog.stall_timeout = ReadSeconds(text, 0.001); });
}

void CheckTls(const ServeOptions& options) {
  const TlsOptions& tls = options.http.tls;
  const bool verifies = tls.verifies_clients();
  if (!tls.certificate && (tls.key || tls.authorities || tls.ciphers || tls.refresh || verifies)) {
    throw ConfigError("The other TLS flags need --ssl-certfile, the server's certificate.");
  }
  if (verifies && !tls.authorities) {
    throw ConfigError("--ssl-cert-reqs needs --ssl-ca-certs, which says whom to trust.");
  }
  if (tls.authorities && !tls.client_certificate && options.router.api_keys.empty()) {
    throw ConfigError(
        "--ssl-ca-certs alone keeps nobody out. Add --ssl-cert-reqs 2 to demand a certificate, or "
        "--ssl-cert-reqs 0 to admit anyone.");
  }
  if (tls.authorities && !verifies) {
    LogWarning("--ssl-ca-certs alone keeps nobody out. --ssl-cert-reqs 2 demands a certificate.");
  }
}

void AddTlsFlags(FlagSet& flags, ServeOptions& options) {
  TlsOptions& tls = options.http.tls;
  flags.Group("TLS");
  flags.Value("--ssl-certfile", "FILE", "The server's certificate and chain, as PEM",
              [&](Text text) { tls.certificate = text; });
  flags.Value("--ssl-keyfile", "FILE", "Its private key, if that is not in the same file",
              [&](Text text) { tls.key = text; });
  flags.Value("--ssl-ca-certs", "FILE", "Who may sign a client's certificate",
              [&](Text text) { tls.authorities = text; });
  flags.Value("--ssl-cert-reqs", "N",
              "A client's certificate is 0 ignored (default), 1 optional or 2 required",
              [&](Text text) { tls.client_certificate = ClientCertificate{ReadInt(text, 0, 2)}; });
  flags.Value("--ssl-ciphers", "LIST", "For TLS 1.2, in OpenSSL's notation",
              [&](Text text) { tls.ciphers = text; });
  flags.Toggle("--enable-ssl-refresh", "Read those files again when they change",
               [&](bool on) { tls.refresh = on; });
  std::vector<std::string> needs{"--ssl-certfile", "--ssl-keyfile", "--ssl-ca-certs",
                                 "--ssl-cert-reqs", "--ssl-ciphers"};
  for (Text name : needs) flags.RefuseBlank(name);
  needs.emplace_back("--api-key");
  flags.Then([&] { CheckTls(options); }, needs);
}

void AddCorsFlags(FlagSet& flags, CorsPolicy& cors) {
  flags.Group("CORS");
  flags.Value("--allowed-origins", "JSON",
              "Other sites' pages that may call the server (default: none)",
              [&](Text text) { cors.origins = ReadList(text); });
  flags.Value("--allowed-methods", "JSON", R"(Their methods (default: '["*"]'))",
              [&](Text text) { cors.methods = ReadList(text); });
  flags.Value("--allowed-headers", "JSON", "Likewise, their headers",
              [&](Text text) { cors.headers = ReadList(text); });
  flags.Toggle("--allow-credentials", "Let them send cookies",
               [&](bool on) { cors.credentials = on; });
  for (const char* name : {"--allowed-origins", "--allowed-methods", "--allowed-headers"}) {
    flags.RefuseBlank(name);
  }
}

}  // namespace

void AddServerFlags(FlagSet& flags, ServeOptions& options) {
  HttpOptions& http = options.http;
  flags.Group("Server");
  flags.Value(
      "--host", "HOST",
      "The address to listen on (default: $LOCKSTEP_HOST; or 127.0.0.1, and 0.0.0.0 with a key "
      "or client certificates)",
      [&](Text text) { http.host = text; });
  flags.SetVariable("--host", "LOCKSTEP_HOST");
  flags.Value("--port", "N", "The port (default: 8000; 0 picks a free one)",
              [&](Text text) { http.port = ReadInt(text, 0, 65535); });
  flags.Value("--uds", "PATH", "A Unix socket to listen on instead",
              [&](Text text) { http.unix_socket = text; });
  flags.Value("--root-path", "PATH", "The prefix under which a proxy shows the routes",
              [&](Text text) { options.gateway.root_path = ReadRootPath(text); });
  flags.Values("--api-key", "KEY", "Bearer tokens, one for each client (default: $VLLM_API_KEY)",
               [&](const auto& keys) {
                 for (Text key : keys) options.router.api_keys.push_back(ReadKey(key));
               });
  flags.SetVariable("--api-key", "VLLM_API_KEY");
  flags.SetSecret("--api-key");
  for (const char* name : {"--host", "--port", "--uds", "--api-key"}) flags.RefuseBlank(name);
  AddLimitFlags(flags, http, options.backlog);
  AddTlsFlags(flags, options);
  AddCorsFlags(flags, options.gateway.cors);
}

}  // namespace lockstep
