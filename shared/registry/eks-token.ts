import aws4 from "aws4";
import { awsHost, type AwsCredentials } from "./aws.js";

/** What `aws eks get-token` prints. Making it takes no request, and EKS accepts it for 15 minutes. */
export function eksToken(cluster: { name: string; region: string }, credentials: AwsCredentials, now: number): string {
  const { name, region } = cluster;
  const host = awsHost("sts", region);
  const date = new Date(now).toISOString().replace(/[-:]|\.\d+/g, "");
  const path = `/?Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Expires=60&X-Amz-Date=${date}`;
  const headers = { "x-k8s-aws-id": name };
  const signed = aws4.sign({ service: "sts", region, host, path, headers, signQuery: true }, credentials);
  return `k8s-aws-v1.${Buffer.from(`https://${host}${signed.path}`).toString("base64url")}`;
}
