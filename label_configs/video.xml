<View>
  <Labels name="label" toName="video" smart="false">
    <Label value="Person"/>
  </Labels>
  <Video name="video" value="$video" frameRate="$fps" height="480" timelineHeight="160"/>
  <VideoRectangle name="box" toName="video" smart="false"/>
  <TextArea name="who" toName="video" perRegion="true" displayMode="region-list" editable="true" maxSubmissions="1" rows="1" placeholder="who" smart="false"/>
  <TextArea name="identity" toName="video" perRegion="true" editable="true" maxSubmissions="1" rows="1" placeholder="identity" smart="false"/>
</View>
