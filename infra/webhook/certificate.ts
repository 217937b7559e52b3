// The library encodes certificates, and Node makes and uses the keys. This file is loaded only when one is issued.
import { generateKeyPairSync, randomBytes, sign, X509Certificate, type KeyObject } from "node:crypto";
import { isIP } from "node:net";
import { AsnConvert, OctetString } from "@peculiar/asn1-schema";
import * as x509 from "@peculiar/asn1-x509";

const ECDSA_WITH_SHA256 = "1.2.840.10045.4.3.2";
const COMMON_NAME = "2.5.4.3";
/** The API server's clock may be behind this one. */
const BACKDATED_MS = 24 * 3_600_000;

/** In PEM. */
export interface Certificates {
  authority: string;
  certificate: string;
  key: string;
}

interface Party {
  name: x509.Name;
  publicKey: KeyObject;
  privateKey: KeyObject;
}

function newParty(role: string): Party {
  const value = new x509.AttributeValue({ utf8String: `Rouse webhook ${role} ${randomBytes(6).toString("hex")}` });
  const part = new x509.RelativeDistinguishedName([new x509.AttributeTypeAndValue({ type: COMMON_NAME, value })]);
  return { name: new x509.Name([part]), ...generateKeyPairSync("ec", { namedCurve: "P-256" }) };
}

const extension = (extnID: string, value: object, critical = false): x509.Extension =>
  new x509.Extension({ extnID, critical, extnValue: new OctetString(AsnConvert.serialize(value)) });

function certify(subject: Party, issuer: Party, validity: x509.Validity, extensions: x509.Extension[]): string {
  const algorithm = new x509.AlgorithmIdentifier({ algorithm: ECDSA_WITH_SHA256 });
  const publicKey = subject.publicKey.export({ type: "spki", format: "der" });
  const tbsCertificate = new x509.TBSCertificate({
    version: x509.Version.v3,
    // The first byte keeps the number positive, and its encoding minimal.
    serialNumber: new Uint8Array([1, ...randomBytes(16)]).buffer,
    signature: algorithm,
    issuer: issuer.name,
    validity,
    subject: subject.name,
    subjectPublicKeyInfo: AsnConvert.parse(publicKey, x509.SubjectPublicKeyInfo),
    extensions: new x509.Extensions(extensions),
  });
  const signature = sign("sha256", Buffer.from(AsnConvert.serialize(tbsCertificate)), issuer.privateKey);
  const signatureValue = new Uint8Array(signature).buffer;
  const certificate = new x509.Certificate({ tbsCertificate, signatureAlgorithm: algorithm, signatureValue });
  return new X509Certificate(Buffer.from(AsnConvert.serialize(certificate))).toString();
}

/** A server's certificate for `host`, under a new authority. The authority's key is dropped, so it signs no other. */
export function issueCertificates(host: string, now: number, validMs: number): Certificates {
  const [authority, server] = [newParty("authority"), newParty("server")];
  const wholeSeconds = (ms: number): Date => new Date(ms - (ms % 1000));
  const validity = new x509.Validity({
    notBefore: wholeSeconds(now - BACKDATED_MS),
    notAfter: wholeSeconds(now + validMs),
  });
  const name = new x509.GeneralName(isIP(host) ? { iPAddress: host } : { dNSName: host });
  return {
    authority: certify(authority, authority, validity, [
      extension(x509.id_ce_basicConstraints, new x509.BasicConstraints({ cA: true }), true),
      extension(x509.id_ce_keyUsage, new x509.KeyUsage(x509.KeyUsageFlags.keyCertSign), true),
    ]),
    certificate: certify(server, authority, validity, [
      extension(x509.id_ce_keyUsage, new x509.KeyUsage(x509.KeyUsageFlags.digitalSignature), true),
      extension(x509.id_ce_extKeyUsage, new x509.ExtendedKeyUsage([x509.id_kp_serverAuth])),
      extension(x509.id_ce_subjectAltName, new x509.SubjectAlternativeName([name])),
    ]),
    key: server.privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
  };
}
