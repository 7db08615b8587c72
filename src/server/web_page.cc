#include "server/web_page.h"

#include <array>
#include <string>

namespace lockstep {

// CMakeLists.txt defines these.
std::string_view PageClient();
std::string_view PageGauges();
std::string_view PageIcon();
std::string_view PageIndex();
std::string_view PageMain();
std::string_view PageReply();
std::string_view PageStyle();
std::string_view PageTurns();

namespace {

struct EmbeddedFile {
  std::string_view name;
  const char* type;
  std::string_view (*content)();
};

constexpr const char* kScript = "text/javascript; charset=utf-8";
constexpr std::array<EmbeddedFile, 8> kFiles{{
    {"client.js", kScript, PageClient},
    {"gauges.js", kScript, PageGauges},
    {"icon.svg", "image/svg+xml", PageIcon},
    {"index.html", "text/html; charset=utf-8", PageIndex},
    {"main.js", kScript, PageMain},
    {"reply.js", kScript, PageReply},
    {"style.css", "text/css; charset=utf-8", PageStyle},
    {"turns.js", kScript, PageTurns},
}};

// The browser then enforces what the page promises: it asks no other host for anything, and no
// string becomes markup.
constexpr const char* kPolicy =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

}  // namespace

std::optional<HttpResponse> PageFile(std::string_view name) {
  for (const EmbeddedFile& file : kFiles) {
    if (file.name != name) continue;
    return HttpResponse{.content_type = file.type,
                        .headers = {{"content-security-policy", kPolicy},
                                    {"x-content-type-options", "nosniff"},
                                    {"cache-control", "no-cache"}},
                        .body = std::string(file.content())};
  }
  return std::nullopt;
}

}  // namespace lockstep
