import { awsHost, presignedUrl, type AwsCredentials } from "./aws-signature.js";

/** What `aws eks get-token` prints. Making it takes no request, and EKS accepts it for 15 minutes. */
export function eksToken(cluster: { name: string; region: string }, credentials: AwsCredentials, now: number): string {
  const { name, region } = cluster;
  const url = presignedUrl(
    { credentials, region, service: "sts", now },
    awsHost("sts", region),
    { Action: "GetCallerIdentity", Version: "2011-06-15", "X-Amz-Expires": "60" },
    { "x-k8s-aws-id": name },
  );
  return `k8s-aws-v1.${Buffer.from(url).toString("base64url")}`;
}
