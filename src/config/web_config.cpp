#include "config/web_config.h"

#include <fmt/format.h>

#include <algorithm>

#include "config/quantities.h"
#include "config/yaml_file.h"

namespace cachex {
namespace {

const std::vector<std::string> kVersions = {"TLS10", "TLS11", "TLS12", "TLS13"};
const std::vector<std::string> kCurves = {"CurveP256", "CurveP384", "CurveP521", "X25519"};
constexpr std::array kGnuTlsGroups = {"SECP256R1", "SECP384R1", "SECP521R1", "X25519"};

struct TlsProtocol {
  std::size_t min_version = 2;
  std::size_t max_version = 3;
  bool prefer_server = true;
  std::vector<std::size_t> curves;

  [[nodiscard]] std::string gnutls_priorities() const {
    // As Go does, it leaves out key exchange without forward secrecy.
    std::string priorities = "NORMAL:-RSA:-VERS-ALL";
    for (std::size_t version = max_version + 1; version-- > min_version;) {
      priorities += fmt::format(":+VERS-TLS1.{}", version);
    }
    priorities += curves.empty() ? "" : ":-GROUP-ALL";
    for (const std::size_t curve : curves) {
      priorities += fmt::format(":+GROUP-{}", kGnuTlsGroups.at(curve));
    }
    return priorities + (prefer_server ? ":%SERVER_PRECEDENCE" : "");
  }
};

void unsupported(const YamlNode& node, std::string_view instead) {
  node.refuse(fmt::format("not supported by cachex: {}", instead));
}

bool wants_client_certificates(const YamlNode& node) {
  const std::size_t type =
      node.choice({"NoClientCert", "RequireAndVerifyClientCert", "RequestClientCert",
                   "RequireAnyClientCert", "RequireClientCert", "VerifyClientCertIfGiven"});
  if (type > 1) {
    unsupported(node, "it lets in unverified clients. Use RequireAndVerifyClientCert");
  }
  return type == 1;
}

void read_tls(const YamlNode& section, const std::filesystem::path& directory, WebSecurity& web) {
  const auto pem = [&directory](std::string& field, bool in_file) {
    return [&directory, &field, in_file](const YamlNode& node) {
      const auto text = in_file ? read_small_file(directory / node.text()) : node.text();
      if (!text || text->empty()) {
        node.refuse(text ? "empty"
                         : fmt::format("{}: {}", (directory / node.text()).string(), text.error()));
      }
      if (!std::exchange(field, *text).empty()) {
        node.refuse("given both inline and as a file: remove one");
      }
    };
  };
  TlsProtocol protocol;
  bool verify_clients = false;
  section.visit({
      {"cert", pem(web.certificate, false)},
      {"cert_file", pem(web.certificate, true)},
      {"key", pem(web.key, false)},
      {"key_file", pem(web.key, true)},
      {"client_ca", pem(web.client_ca, false)},
      {"client_ca_file", pem(web.client_ca, true)},
      {"client_auth_type",
       [&](const YamlNode& node) { verify_clients = wants_client_certificates(node); }},
      {"client_allowed_sans",
       [&](const YamlNode& node) {
         if (node.items().empty()) {
           node.refuse("an empty list would let nobody in: name a client, or remove the key");
         }
         std::ranges::transform(node.items(), std::back_inserter(web.client_names),
                                &YamlNode::text);
       }},
      {"min_version", [&](const YamlNode& node) { protocol.min_version = node.choice(kVersions); }},
      {"max_version", [&](const YamlNode& node) { protocol.max_version = node.choice(kVersions); }},
      {"prefer_server_cipher_suites",
       [&](const YamlNode& node) { protocol.prefer_server = node.flag(); }},
      {"curve_preferences",
       [&](const YamlNode& node) {
         for (const YamlNode& curve : node.items()) {
           protocol.curves.push_back(curve.choice(kCurves));
         }
       }},
      {"cipher_suites",
       [](const YamlNode& node) {
         if (!node.items().empty()) {
           unsupported(node, "remove it. To shut out the older ciphers, set min_version: TLS13");
         }
       }},
  });
  if (section.entries().empty()) {
    return;
  }
  if (web.certificate.empty() || web.key.empty()) {
    section.refuse("needs both cert_file and key_file, or cert and key");
  }
  if (verify_clients == web.client_ca.empty() || (!verify_clients && !web.client_names.empty())) {
    section.refuse(
        "checking clients needs both client_ca_file and client_auth_type: "
        "RequireAndVerifyClientCert");
  }
  if (protocol.min_version > protocol.max_version) {
    section.refuse("min_version is above max_version");
  }
  web.tls_priorities = protocol.gnutls_priorities();
  if (const auto usable = check_certificates(web); !usable) {
    section.refuse(usable.error());
  }
}

void read_headers(const YamlNode& section, WebSecurity& web) {
  YamlNode::Fields fields;
  const auto allow = [&](const std::string& name, const std::vector<std::string>& values = {}) {
    fields.emplace_back(name, [&web, name, values](const YamlNode& node) {
      if (node.kind == YamlNode::Kind::kEmpty || node.text().empty()) {
        return;
      }
      // YAML's folded style ends in a line break.
      std::string value = values.empty() ? node.text() : values[node.choice(values)];
      value.erase(value.find_last_not_of(" \n") + 1);
      if (std::ranges::any_of(value, [](unsigned char c) { return std::iscntrl(c) != 0; })) {
        node.refuse("a header must be one line of text");
      }
      web.headers[name] = value;
    });
  };
  allow("Content-Security-Policy");
  allow("Strict-Transport-Security");
  allow("X-Content-Type-Options", {"nosniff"});
  allow("X-Frame-Options", {"deny", "sameorigin"});
  allow("X-XSS-Protection");
  section.visit(fields);
}

void read_users(const YamlNode& section, WebSecurity& web) {
  for (const YamlNode& user : section.entries()) {
    if (!is_bcrypt_hash(user.text())) {
      user.refuse("not a bcrypt hash of cost 4 to 14. Make one with: htpasswd -nBC 10 NAME");
    }
    web.users[user.key] = user.text();
  }
}

void read_rate_limit(const YamlNode& section) {
  section.visit(
      {{"burst", [](const YamlNode&) {}},
       {"interval", [](const YamlNode& node) {
          if (parse_duration(node.text()) != Duration{}) {
            unsupported(node,
                        "remove rate_limit. A scrape only copies a page that is already rendered");
          }
        }}});
}

}  // namespace

tl::expected<WebSecurity, std::string> load_web_config(const std::filesystem::path& path) {
  WebSecurity web;
  // Clients negotiate HTTP/1.1, which is all that the server speaks, so either value is safe.
  const auto http2 = [](const YamlNode& node) { static_cast<void>(node.flag()); };
  const auto headers = [&](const YamlNode& node) { read_headers(node, web); };
  const YamlNode::Fields fields = {
      {"tls_server_config", [&](const YamlNode& node) { read_tls(node, path.parent_path(), web); }},
      {"http_server_config",
       [&](const YamlNode& node) { node.visit({{"http2", http2}, {"headers", headers}}); }},
      {"basic_auth_users", [&](const YamlNode& node) { read_users(node, web); }},
      {"rate_limit", read_rate_limit},
  };
  return read_yaml(path, [&](const YamlNode& root) { root.visit(fields); }).map([&] {
    return web;
  });
}

}  // namespace cachex
