"""The real @actions/github, in an action in the sandbox and without a network."""

from unittest import mock

import npm_packages
from api_case import ApiCase

SCRIPT = """
    import fs from 'node:fs';
    import { context, getOctokit } from 'PACKAGE/lib/github.js';
    const note = (...words) => fs.appendFileSync(process.env.TRACE, words.join(' ') + '\\n');
    const octokit = getOctokit(process.env.INPUT_TOKEN), { rest } = octokit, { repo } = context;
    const issue_number = context.issue.number;

    const files = await octokit.paginate(rest.pulls.listFiles, { ...repo, pull_number: issue_number, per_page: 100 });
    note('files', new Set(files.map((file) => file.filename)).size);
    const raw = await rest.repos.getContent({ ...repo, path: 'many/7', ref: context.sha, mediaType: { format: 'raw' } });
    note('content', raw.data.trim());
    const jobs = await octokit.paginate(rest.actions.listJobsForWorkflowRun, { ...repo, run_id: context.runId, per_page: 1 });
    note('jobs', jobs.map((job) => job.name));

    const [earlier] = await octokit.paginate(rest.issues.listComments, { ...repo, issue_number });
    if (earlier) {
      await rest.issues.updateComment({ ...repo, comment_id: earlier.id, body: `${earlier.body}, second` });
      const query = `query($owner: String!, $repo: String!) {
        repository(owner: $owner, name: $repo) { pullRequest(number: 1) { comments(last: 1) { nodes { body } } } } }`;
      note('comment', (await octokit.graphql(query, repo)).repository.pullRequest.comments.nodes[0].body);
      const [asset] = (await rest.repos.getReleaseByTag({ ...repo, tag: 'v2' })).data.assets;
      const headers = { accept: 'application/octet-stream' };
      const got = await rest.repos.getReleaseAsset({ ...repo, asset_id: asset.id, headers });
      note('asset', asset.name, Buffer.from(got.data).toString('hex'));
    } else {
      await rest.issues.createComment({ ...repo, issue_number, body: 'first' });
      note('release', await rest.repos.getReleaseByTag({ ...repo, tag: 'v2' }).catch((error) => error.status));
      const { data } = await rest.repos.createRelease({ ...repo, tag_name: 'v2', target_commitish: context.sha });
      await rest.repos.uploadReleaseAsset({ url: data.upload_url, name: 'app.bin', data: Buffer.from([0, 255]) });
    }
"""


class Octokit(ApiCase):
    def test_it_pages_comments_and_releases(self):
        (self.repo / "ci.lua").unlink()
        self.write("action/action.yml", """
            inputs: {token: {default: "${{ github.token }}"}}
            runs: {using: node20, main: main.mjs}""")
        self.write("action/main.mjs", SCRIPT.replace("PACKAGE", str(npm_packages.folder("@actions/github"))))
        job = "runs-on: ubuntu-latest, steps: [{uses: actions/checkout@v4}, {uses: ./action}]"
        self.yaml(f"a: {{{job}}}\nb: {{needs: a, {job}}}", top="on: pull_request\n")
        self.commit()
        self.sh("git checkout -qb topic; mkdir many; for i in $(seq 250); do echo $i > many/$i; done")
        self.run_it("--offline", "--share", str(npm_packages.installation("@actions/github")), lacks=["refused"], trace=[
            "files 250", "content 7", "jobs a", "release 404",
            "files 250", "content 7", "jobs a,b", "comment first, second", "asset app.bin 00ff"])
        self.assertEqual(self.writes(), ["comment on #1: first", mock.ANY, "create the release v2",
                                         "upload the release asset app.bin",
                                         "edit a comment: first, second"])
